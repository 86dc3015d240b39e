import type { ApiClient } from "../../generated/client.js";
import { clock } from "../core/clock.js";
import { Waitlist } from "../core/waitlist.js";
import { MIN_WAIT_MS, type OutageRetryPolicy, type RetryPolicy } from "../http/retry-policy.js";
import { resendConflicts, type Session } from "../session/session.js";

const MAX_SUBMISSIONS = 400;
const MAX_WHILE_THROTTLED = 10;
const THROTTLE_MS = 10_000;
const THROTTLED_COST = 20;
const LARGE_PROMPT_BYTES = 131_072;

/** Allows one attempt, which holds `cost` of the byte budget. It is valid until the next pause begins. */
type Permit = { cost: number; pausedUntil: number };

/**
 * Decides when each sample of a session is sent. Samples start in order, whenever `#tryStart` allows it. When the
 * server pushes back on one submission, all of them pause and then restart slowly.
 */
export class Scheduler {
  readonly #samples = new Waitlist();
  /** Retries go first, because new samples may be waiting for the slots that the retries hold. */
  readonly #retries = new Waitlist();
  /** A submission holds a slot from its first attempt to its last, so that only so many bodies are encoded at once. */
  #freeSlots: number;
  /** An attempt may overdraw this, so that a prompt larger than the whole budget is still sent. */
  #freeBytes: number;
  #attempts = 0;
  #pausedUntil = -Infinity;
  #cancelPause: (() => void) | undefined;

  constructor(
    private readonly session: Session,
    private readonly outagePolicy: OutageRetryPolicy,
  ) {
    // No more slots than connections, because a submission that waited for a connection would miss a pause.
    this.#freeSlots = Math.min(MAX_SUBMISSIONS, session.transport.config.pools.sampling);
    this.#freeBytes = Math.max(1, session.flags.sample_dispatch_bytes_semaphore_size);
  }

  /** Calls `send` once the sample may start, with a client whose retries are scheduled too. */
  async submit<T>(bytes: number, signal: AbortSignal, send: (api: ApiClient) => Promise<T>): Promise<T> {
    // The first attempt is reserved with the slot, so that a body is encoded only when it can be sent.
    let reserved: Permit | undefined = await this.#samples.wait(() => this.#tryStart(bytes, true), signal);
    const admit: RetryPolicy["admit"] = async (attempt, attemptSignal) => {
      let permit = reserved;
      reserved = undefined;
      if (permit?.pausedUntil !== this.#pausedUntil) {
        // This is a retry, or middleware has delayed the first attempt into a pause.
        this.#advance(permit);
        permit = await this.#retries.wait(() => this.#tryStart(bytes, false), attemptSignal);
      }
      try {
        return await attempt();
      } finally {
        this.#advance(permit);
      }
    };
    try {
      return await send(this.session.transport.via({ policy: () => this.#policyFor(bytes, admit) }));
    } finally {
      this.#freeSlots++;
      this.#advance(reserved);
      reserved = undefined;
    }
  }

  #tryStart(bytes: number, needsSlot: boolean): Permit | undefined {
    if (this.#cancelPause || this.#freeBytes <= 0 || (needsSlot && this.#freeSlots <= 0)) return undefined;
    const throttled = clock.now() < this.#pausedUntil + THROTTLE_MS;
    if (throttled && this.#attempts >= MAX_WHILE_THROTTLED) return undefined;
    const cost = throttled ? bytes * THROTTLED_COST : bytes;
    if (needsSlot) this.#freeSlots--;
    this.#freeBytes -= cost;
    this.#attempts++;
    return { cost, pausedUntil: this.#pausedUntil };
  }

  /** Takes back a permit, if one is given, and starts whatever can start now. */
  #advance(permit?: Permit): void {
    if (permit) this.#attempts--;
    this.#freeBytes += permit?.cost ?? 0;
    this.#retries.advance();
    this.#samples.advance();
  }

  /** The session's retry policy, with the waits that the server asks for shared by all samples. */
  #policyFor(bytes: number, admit: NonNullable<RetryPolicy["admit"]>): RetryPolicy {
    const policy = resendConflicts(this.outagePolicy.policy());
    return {
      admit,
      onSuccess: () => policy.onSuccess?.(),
      delayAfter: (fault) => {
        const ownMs = policy.delayAfter(fault);
        const { status, retryAfterMs } = fault.error;
        if (ownMs === undefined || (status !== 429 && status !== 402 && retryAfterMs === undefined)) return ownMs;
        const sharedMs =
          status === 429 ? Math.max(MIN_WAIT_MS, retryAfterMs ?? (bytes > LARGE_PROMPT_BYTES ? 5000 : 1000)) : ownMs;
        this.#pause(sharedMs);
        return sharedMs;
      },
    };
  }

  #pause(ms: number): void {
    if (clock.now() + ms <= this.#pausedUntil) return;
    this.#pausedUntil = clock.now() + ms;
    this.#cancelPause?.();
    this.#cancelPause = clock.after(ms, () => {
      this.#cancelPause = undefined;
      this.#advance();
    });
  }
}
