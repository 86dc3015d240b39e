import { clock } from "../core/clock.js";
import type { TinkerError } from "../core/errors.js";
import type { Events } from "../core/events.js";
import type { RetryPolicy } from "./call.js";
import { isPage, serverMessage } from "./failure.js";

export type { RetryPolicy } from "./call.js";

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

/** The shortest delay before a poll or a retry under the outage policy. */
export const MIN_WAIT_MS = 50;
/** Failures that end sooner than this get no warning. */
const QUIET_MS = 5000;
/** How often a poll is retried after a 400. A gateway's may be temporary, but open-source servers report failed work so. */
const POLL_REFUSALS = 3;
const BILLING_WAIT_MS = 5000;
const BILLING_RESET_MS = 300_000;

/** Tracks how long 402s have paused work. All of a session's calls share it. */
export class BillingPause {
  #since = 0;
  #lastAt = -Infinity;

  constructor(
    private readonly events: Events,
    private readonly limitMs: number,
  ) {}

  delayAfter(error: TinkerError): number | undefined {
    const now = clock.now();
    if (now - this.#lastAt > BILLING_RESET_MS) this.#since = now;
    const leftMs = this.#since + this.limitMs - now;
    const waitMs = Math.max(MIN_WAIT_MS, Math.min(leftMs, error.retryAfterMs ?? BILLING_WAIT_MS));
    // Time spent in our own delay does not show that the pause has ended.
    this.#lastAt = Math.max(this.#lastAt, now + waitMs);
    if (leftMs <= 0) return undefined;
    this.events.pause({ kind: "billing", reason: `Billing blocks the account. ${serverMessage(error.data)}`.trim() });
    return waitMs;
  }
}

export interface OutageRetryOptions {
  events: Events;
  outageMs: number;
  billing: BillingPause;
  /** Whether heartbeats succeed, in which case a poll that times out is just being held open. */
  isServerUp(): boolean;
  /** Called when every request of this kind has failed for `outageMs`. */
  onOutage?(error: TinkerError): void;
}

/** Retries one kind of work until the server has been failing for `outageMs`. */
export class OutageRetryPolicy {
  readonly #options: OutageRetryOptions;
  /** Since when every attempt of every call has failed. */
  #downSince: number | undefined;

  constructor(options: OutageRetryOptions) {
    this.#options = options;
  }

  markServerUp(): void {
    this.#downSince = undefined;
  }

  policy({ polling = false } = {}): RetryPolicy {
    const { events, outageMs, billing, isServerUp, onOutage } = this.#options;
    const start = clock.now();
    let failingSince: number | undefined;
    let failures = 0;
    let refusals = 0;
    // The server is up, although this attempt did not succeed.
    const answered = (delayMs: number | undefined): number | undefined => {
      this.markServerUp();
      failingSince = undefined;
      return delayMs;
    };
    return {
      onSuccess: () => this.markServerUp(),
      delayAfter: ({ error, retryable }) => {
        const { code, status } = error;
        if (status === 402) return answered(billing.delayAfter(error));
        // This URL has worked before, so a proxy's error page may be temporary, unless the request is too large.
        if (!retryable && !(isPage(error.data) && status !== 413))
          return answered(polling && status === 400 && refusals++ < POLL_REFUSALS ? MIN_WAIT_MS : undefined);
        if (polling && code === "timeout" && isServerUp()) return answered(MIN_WAIT_MS);

        const now = clock.now();
        const delayMs = Math.max(MIN_WAIT_MS, error.retryAfterMs ?? backoffMs(failures));
        failures++;
        if (status === 429) {
          const text = `Waiting ${Math.ceil(delayMs / 1000)} s for the server to accept more work.`;
          if (now + delayMs - start >= QUIET_MS) events.warnThrottled("rate_limited", text, error);
          return answered(delayMs);
        }
        failingSince ??= now;
        this.#downSince ??= now;
        // A call that spent an outage waiting for a connection counts that time too.
        const failingMs = now - Math.min(failingSince, Math.max(this.#downSince, start));
        if (failingMs >= outageMs) {
          if (now - this.#downSince >= outageMs) onOutage?.(error);
          return undefined;
        }
        if (failingMs + delayMs >= Math.min(QUIET_MS, outageMs / 2)) {
          const seconds = Math.ceil((outageMs - failingMs) / 1000);
          const text = `Requests have been failing for ${Math.ceil(failingMs / 1000)} s.`;
          events.warnThrottled("outage", `${text} Retrying for up to ${seconds} s more.`, error);
        }
        return Math.min(delayMs, Math.max(MIN_WAIT_MS, outageMs - failingMs));
      },
    };
  }
}
