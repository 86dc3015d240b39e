import { hold, release } from "../async/hold.js";
import { closedError } from "../errors.js";
import type { Reporter } from "../observe/reporter.js";
import { inSpan } from "../observe/tracing.js";
import { noUsage } from "../observe/usage.js";

/** What a client has taken on and not finished, so that closing can wait for it. */
export class Workload {
  /** Once set, no new call is taken. */
  closing = false;
  /** The worst that has happened to the session's training. */
  status: "success" | "interrupted" | "errored" = "success";
  readonly usage = noUsage();
  #pending = 0;
  #onIdle: (() => void) | undefined;

  constructor(private readonly reporter: Reporter | undefined) {}

  get idle(): boolean {
    return this.#pending === 0;
  }

  /** Runs a user's call of a method, which keeps the process alive. */
  async run<T>(method: string, task: () => Promise<T>): Promise<T> {
    if (this.closing) throw closedError();
    hold();
    this.#pending++;
    try {
      return await inSpan(`tinkex.${method}`, {}, task);
    } catch (error) {
      this.reporter?.callFailed(method, error);
      throw error;
    } finally {
      release();
      this.#leave();
    }
  }

  /** Counts work that may outlast the call that began it. */
  async track<T>(work: Promise<T>): Promise<T> {
    this.#pending++;
    try {
      return await work;
    } finally {
      this.#leave();
    }
  }

  #leave(): void {
    if (--this.#pending === 0) this.#onIdle?.();
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      if (this.idle) resolve();
    });
  }
}
