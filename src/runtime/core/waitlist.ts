import { onAbort } from "./abort.js";

interface Waiter {
  /** True once the waiter has been served or has left. */
  serve: () => boolean;
  next?: Waiter;
}

/** A first-in, first-out queue for a limited resource. */
export class Waitlist {
  #first: Waiter | undefined;
  #last: Waiter | undefined;

  /** Waits until this caller is first in the queue and `take` returns a value, and resolves with that value. */
  wait<T>(take: () => T | undefined, signal: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const ready = this.#first ? undefined : take();
      if (ready !== undefined) return resolve(ready);
      const stop = onAbort(signal, () => {
        stop();
        reject(signal.reason);
        this.advance();
      });
      const waiter: Waiter = {
        serve() {
          if (signal.aborted) return true;
          const taken = take();
          if (taken === undefined) return false;
          stop();
          resolve(taken);
          return true;
        },
      };
      if (this.#first && this.#last) this.#last.next = waiter;
      else this.#first = waiter;
      this.#last = waiter;
    });
  }

  /** Call this whenever some of the resource may have become free. */
  advance(): void {
    while (this.#first?.serve()) this.#first = this.#first.next;
    if (!this.#first) this.#last = undefined;
  }
}

/** Admits a task whenever any of the amount is left, whatever its cost, so that an oversized task cannot block forever. */
export class Semaphore {
  readonly #waitlist = new Waitlist();
  #left: number;

  constructor(amount: number) {
    this.#left = Math.max(1, amount);
  }

  async spend<T>(cost: number, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
    await this.#waitlist.wait(() => {
      if (this.#left <= 0) return undefined;
      this.#left -= cost;
      return true;
    }, signal);
    try {
      return await task();
    } finally {
      this.#left += cost;
      this.#waitlist.advance();
    }
  }
}
