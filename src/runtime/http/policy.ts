import { clock } from "../async/clock.js";
import type { TinkerError } from "../errors.js";

/** An attempt that failed. */
export interface Fault {
  error: TinkerError;
  /** What the retry table says. */
  retryable: boolean;
  /** The server said that it is busy or restarting, and the caller has set no limit on retries. */
  busy?: boolean;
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

/** Retries for up to 30 s: `maxRetries` times, or for all of that time while the server is busy. 0 allows no retry. */
export function shortPolicy(maxRetries: number): RetryPolicy {
  const start = clock.now();
  let retries = 0;
  let counted = 0;
  return {
    delayAfter({ error, retryable, busy }) {
      if (!retryable || maxRetries === 0 || (!busy && counted++ >= maxRetries)) return undefined;
      const attempt = retries++;
      const leftMs = start + SHORT_WINDOW_MS - clock.now();
      const delayMs = error.retryAfterMs ?? backoffMs(attempt);
      if (!busy) return delayMs > leftMs ? undefined : delayMs;
      if (leftMs < 1 || (error.retryAfterMs ?? 0) > leftMs) return undefined;
      // A server that keeps asking for very short waits must not get thousands of requests.
      const leastMs = attempt >= maxRetries && error.retryAfterMs !== undefined ? backoffMs(attempt) : 0;
      return Math.min(Math.max(delayMs, leastMs), leftMs);
    },
  };
}
