import { holdProcess } from "../async/hold.js";
import { closedError } from "../http/transport.js";

/** What a client has taken on and not finished, so that closing can wait for it. */
export class Workload {
  /** Once set, no new call is taken. */
  closing = false;
  /** The worst that has happened to the session's training. */
  status: "success" | "interrupted" | "errored" = "success";
  #pending = 0;
  #onIdle: (() => void) | undefined;

  get idle(): boolean {
    return this.#pending === 0;
  }

  /** Runs a user's call, which keeps the process alive. */
  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.closing) throw closedError();
    return holdProcess(() => this.track(task()));
  }

  /** Counts work that may outlast the call that began it. */
  async track<T>(work: Promise<T>): Promise<T> {
    this.#pending++;
    try {
      return await work;
    } finally {
      if (--this.#pending === 0) this.#onIdle?.();
    }
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      if (this.idle) resolve();
    });
  }
}
