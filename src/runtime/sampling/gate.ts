import { clock } from "../core/clock.js";
import { Semaphore, Waitlist } from "../core/waitlist.js";
import type { RetryPolicy } from "../http/retry-policy.js";
import { MIN_WAIT_MS } from "../http/retry-policy.js";

const MAX_SUBMISSIONS = 400;
const MAX_WHILE_THROTTLED = 10;
const THROTTLE_MS = 10_000;
const THROTTLED_COST = 20;
const LARGE_PROMPT_BYTES = 131_072;

/** Paces the sample submissions of a session: when the server pushes back on one, all of them wait. */
export class Gate {
  /** Held from a submission's first attempt to its last, so that only so many bodies are encoded at once. */
  readonly slots: Semaphore;
  readonly #waitlist = new Waitlist();
  #bytesLeft: number;
  #inFlight = 0;
  #pausedUntil = -Infinity;
  #cancelPause: (() => void) | undefined;

  /** No more pass than there are connections, since one that waited for a connection would miss a pause. */
  constructor(connections: number, bytes: number) {
    this.slots = new Semaphore(Math.min(MAX_SUBMISSIONS, connections));
    this.#bytesLeft = Math.max(1, bytes);
  }

  /** Adapts the patient policy for a submission of the given size. */
  pace(patient: RetryPolicy, bytes: number): RetryPolicy {
    return {
      onSuccess: () => patient.onSuccess?.(),
      admit: (attempt, signal) => this.#admit(bytes, signal, attempt),
      delayAfter: (fault) => {
        const ownMs = patient.delayAfter(fault);
        const { status, retryAfterMs } = fault.error;
        if (ownMs === undefined || (status !== 429 && status !== 402 && retryAfterMs === undefined)) return ownMs;
        const sharedMs =
          status === 429 ? Math.max(MIN_WAIT_MS, retryAfterMs ?? (bytes > LARGE_PROMPT_BYTES ? 5000 : 1000)) : ownMs;
        this.#pause(sharedMs);
        return sharedMs;
      },
    };
  }

  async #admit<T>(bytes: number, signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
    const cost = await this.#waitlist.wait(() => this.#take(bytes), signal);
    try {
      return await attempt();
    } finally {
      this.#inFlight--;
      this.#bytesLeft += cost;
      this.#waitlist.advance();
    }
  }

  #take(bytes: number): number | undefined {
    const throttled = clock.now() < this.#pausedUntil + THROTTLE_MS;
    if (this.#cancelPause || this.#bytesLeft <= 0 || (throttled && this.#inFlight >= MAX_WHILE_THROTTLED))
      return undefined;
    const cost = throttled ? bytes * THROTTLED_COST : bytes;
    this.#inFlight++;
    this.#bytesLeft -= cost;
    return cost;
  }

  #pause(ms: number): void {
    if (clock.now() + ms <= this.#pausedUntil) return;
    this.#pausedUntil = clock.now() + ms;
    this.#cancelPause?.();
    this.#cancelPause = clock.after(ms, () => {
      this.#cancelPause = undefined;
      this.#waitlist.advance();
    });
  }
}
