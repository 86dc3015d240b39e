import type { Schemas } from "../../generated/client.js";
import { hold, release } from "../core/async.js";
import { closedError } from "../core/errors.js";
import { inSpan } from "../http/middleware/tracing.js";
import type { Reporter } from "../http/reporter.js";

/** The tokens of the work whose results a client has received. Work that was sent twice counts once. */
export interface Usage {
  /** Input tokens of forward-backward calls. */
  trainedTokens: number;
  /** Input tokens of forward-only calls, including the forward pass of a custom loss. */
  forwardTokens: number;
  /** Prompt tokens that were not in the server's cache, counted once for each request. */
  prefilledTokens: number;
  /** Prompt tokens that were in the cache, and the whole prompt for each sequence of a request after the first. */
  cachedTokens: number;
  /** Generated tokens. */
  sampledTokens: number;
}

export const noUsage = (): Usage => ({
  trainedTokens: 0,
  forwardTokens: 0,
  prefilledTokens: 0,
  cachedTokens: 0,
  sampledTokens: 0,
});

/** Adds a sample to the usage as the service bills it. The result does not report the other sequences' prompts. */
export function countSample(usage: Usage, promptTokens: number, result: Schemas["SampleResponse"]): void {
  const cached = result.prompt_cache_hit_tokens ?? 0;
  const prefilled = Math.max(0, promptTokens - cached);
  usage.prefilledTokens += prefilled;
  usage.cachedTokens += cached + Math.max(0, result.sequences.length - 1) * (prefilled + cached);
  for (const { tokens } of result.sequences) usage.sampledTokens += tokens.length;
}

/** Counts a client's unfinished calls, so that closing can wait for them. */
export class Workload {
  /** Once set, no new call is taken. */
  closing = false;
  /** The status to report when the session finishes. */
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
