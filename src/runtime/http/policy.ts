import { clock } from "../async/clock.js";
import type { TinkerError } from "../errors.js";

/** An attempt that failed. */
export interface Fault {
  error: TinkerError;
  /** What the retry table says. */
  retryable: boolean;
}

/** Decides how one call is retried, and may keep state for it. */
export interface RetryPolicy {
  /** The wait before the next attempt, or undefined to give up. */
  delayAfter(fault: Fault): number | undefined;
  onSuccess?(): void;
  /** Runs each attempt once it may go out. */
  admit?<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

const SHORT_WINDOW_MS = 30_000;

/** The wait after failure number `attempt`, from 0. It is random so that calls which failed together spread out. */
export const backoffMs = (attempt: number): number => Math.random() * Math.min(500 * 2 ** attempt, 8000);

export function shortPolicy(maxRetries: number): RetryPolicy {
  const start = clock.now();
  let retries = 0;
  return {
    delayAfter({ error, retryable }) {
      if (!retryable || retries >= maxRetries) return undefined;
      const delayMs = error.retryAfterMs ?? backoffMs(retries);
      retries++;
      return clock.now() + delayMs - start > SHORT_WINDOW_MS ? undefined : delayMs;
    },
  };
}
