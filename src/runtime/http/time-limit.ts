import { clock } from "../core/clock.js";
import type { TinkerError } from "../core/errors.js";
import type { Context } from "./call.js";
import { connectionError, timeoutError } from "./failure.js";

/** The time that one attempt may take. A poll's result may be large, so it gets more for as long as bytes arrive. */
export class TimeLimit {
  cancel: () => void;
  #received = 0;

  constructor(
    private readonly url: string,
    private readonly context: Context,
    private readonly fail: (error: TinkerError) => void,
  ) {
    this.cancel = this.#start();
  }

  /** Counts bytes of the reply's body, and gives their total. */
  receive(bytes: number): number {
    this.#received += bytes;
    return this.#received;
  }

  #start(): () => void {
    const { url, context } = this;
    const before = this.#received;
    return clock.after(context.attemptTimeoutMs, () => {
      if (!context.polling || this.#received === 0) this.fail(timeoutError(context));
      else if (this.#received > before) this.cancel = this.#start();
      // Not a time-out, which would pass for a poll that the server holds.
      else this.fail(connectionError(new Error("the reply stopped halfway"), url, context));
    });
  }
}
