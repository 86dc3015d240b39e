import type { TinkerError } from "../../index.js";
import { invalid } from "../../runtime/core/errors.js";
import { Waitlist } from "../../runtime/core/waitlist.js";

/** Keeps a run's tokens within its limit. Work is counted or reserved before it is sent. */
export class TokenBudget {
  readonly #waitlist = new Waitlist();
  /** The most that the samples under way can still use. */
  #reserved = 0;

  constructor(
    readonly limit: number,
    public spent: number,
    private readonly record: (spent: number) => Promise<void>,
  ) {}

  /**
   * Reserves the most that some work can use, and returns the function to call with what it did use. If the tokens do
   * not fit beside other reservations, it waits for those, since most samples end well before `max_tokens`.
   */
  async reserve(tokens: number, signal: AbortSignal): Promise<(used: number) => void> {
    const granted = await this.#waitlist.wait(() => {
      if (this.spent + this.#reserved + tokens > this.limit) return this.#reserved > 0 ? undefined : false;
      this.#reserved += tokens;
      return true;
    }, signal);
    if (!granted) throw this.#refusal(tokens);
    return (used) => {
      this.#reserved -= tokens;
      this.spent += used;
      this.#waitlist.advance();
    };
  }

  /** Throws unless that many tokens are left, so that the first half of a step is not paid for without the second. */
  async require(tokens: number, signal: AbortSignal): Promise<void> {
    (await this.reserve(tokens, signal))(0);
  }

  /** Writes the new count to disk before the work is sent, so that work which is lost in a kill still counts. */
  async spend(tokens: number, signal: AbortSignal): Promise<void> {
    (await this.reserve(tokens, signal))(tokens);
    await this.save();
  }

  save(): Promise<void> {
    return this.record(this.spent);
  }

  #refusal(tokens: number): TinkerError {
    return invalid(`tokenBudget is ${this.limit}, and the run needs ${this.spent + tokens} to continue.`, {
      hint: "Raise it.",
      param: "tokenBudget",
      reason: "over_budget",
    });
  }
}
