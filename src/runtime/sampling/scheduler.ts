import type { ApiClient } from "../../generated/client.js";
import { onAbort } from "../core/abort.js";
import { clock } from "../core/clock.js";
import { MIN_WAIT_MS, type RetryPolicy } from "../http/retry-policy.js";
import type { Transport } from "../http/transport.js";

const MAX_SUBMISSIONS = 400;
const MAX_WHILE_THROTTLED = 10;
const THROTTLE_MS = 10_000;
const THROTTLED_COST = 20;
const LARGE_PROMPT_BYTES = 131_072;

/** One sample, from its call to its result. */
export interface ScheduledSample {
  bytes: number;
  /** The limit of its sampler, if it is subject to one. */
  limit: SamplerLimit | undefined;
  /** Whether it counts against that limit yet. */
  counted?: boolean;
}

interface Waiter {
  sample: ScheduledSample;
  signal: AbortSignal;
  /** A retry already has its submission slot. */
  isRetry: boolean;
  /** Lets the attempt start, and tells it how much of the byte budget it holds. */
  start(cost: number): void;
  next?: Waiter | undefined;
}

/** A linked list, because shifting an array of 100,000 samples is slow. Aborted waiters are dropped at the front. */
class WaiterList {
  readonly #head: Pick<Waiter, "next"> = {};
  #tail = this.#head;

  /** Retries go before new samples, which may be waiting for the slots that the retries hold. */
  add(waiter: Waiter): void {
    let before = waiter.isRetry ? this.#head : this.#tail;
    while (before.next?.isRetry) before = before.next;
    waiter.next = before.next;
    before.next = waiter;
    if (before === this.#tail) this.#tail = waiter;
  }

  peek(): Waiter | undefined {
    while (this.#head.next?.signal.aborted) this.shift();
    return this.#head.next;
  }

  shift(): void {
    this.#head.next = this.#head.next?.next;
    if (!this.#head.next) this.#tail = this.#head;
  }
}

/**
 * How many more unfinished samples a sampler may have. Those over the limit stay here, so they block no other sampler.
 */
export class SamplerLimit {
  readonly overflow = new WaiterList();

  constructor(public free: number) {}
}

/**
 * Decides when each sample of a session is sent. Samples wait in one queue, and the first starts when `#canStart`
 * allows it. When the server pushes back on one submission, the whole queue pauses and then restarts slowly.
 */
export class Scheduler {
  readonly #transport: Transport;
  readonly #createPolicy: () => RetryPolicy;
  readonly #queue = new WaiterList();
  /** A submission holds a slot from its first attempt to its last, so that only so many bodies are encoded at once. */
  #freeSlots: number;
  /** An attempt may overdraw this, so that a prompt larger than the whole budget is still sent. */
  #freeBytes: number;
  #attempts = 0;
  #pausedUntil = -Infinity;
  #cancelPause: (() => void) | undefined;

  constructor(transport: Transport, byteBudget: number, createPolicy: () => RetryPolicy) {
    this.#transport = transport;
    this.#createPolicy = createPolicy;
    // No more slots than connections, because a submission that waited for a connection would miss a pause.
    this.#freeSlots = Math.min(MAX_SUBMISSIONS, transport.config.pools.sampling);
    this.#freeBytes = Math.max(1, byteBudget);
  }

  /** Waits for the sample's turn, and calls `send` with a client whose retries wait for their turns too. */
  async submit<T>(sample: ScheduledSample, signal: AbortSignal, send: (api: ApiClient) => Promise<T>): Promise<T> {
    const first = await this.#wait(sample, signal, false);
    const pausedUntil = this.#pausedUntil;
    let isFirstUsed = false;
    const admit = async <R>(attempt: () => Promise<R>, attemptSignal: AbortSignal): Promise<R> => {
      // Middleware may have delayed the first attempt into a pause, and then it has to wait again.
      const isReady = !isFirstUsed && pausedUntil === this.#pausedUntil;
      if (!isFirstUsed && !isReady) this.#endAttempt(first);
      isFirstUsed = true;
      const cost = isReady ? first : await this.#wait(sample, attemptSignal, true);
      try {
        return await attempt();
      } finally {
        this.#endAttempt(cost);
      }
    };
    try {
      return await send(this.#transport.via({ policy: () => this.#policyFor(sample, admit) }));
    } finally {
      this.#freeSlots++;
      if (isFirstUsed) this.#dispatch();
      else this.#endAttempt(first);
      isFirstUsed = true;
    }
  }

  /** Must be called when a sample has ended, however it ended. */
  finish({ limit, counted }: ScheduledSample): void {
    if (!limit || !counted) return;
    limit.free++;
    const waiter = limit.overflow.peek();
    if (!waiter) return;
    limit.overflow.shift();
    this.#enqueue(waiter);
  }

  #wait(sample: ScheduledSample, signal: AbortSignal, isRetry: boolean): Promise<number> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const stop = onAbort(signal, () => {
        stop();
        reject(signal.reason);
      });
      const start = (cost: number): void => {
        stop();
        resolve(cost);
      };
      this.#enqueue({ sample, signal, isRetry, start, next: undefined });
    });
  }

  #enqueue(waiter: Waiter): void {
    const { sample } = waiter;
    if (sample.limit && !sample.counted) {
      if (sample.limit.free <= 0) return void sample.limit.overflow.add(waiter);
      sample.limit.free--;
      sample.counted = true;
    }
    this.#queue.add(waiter);
    this.#dispatch();
  }

  #dispatch(): void {
    for (let waiter = this.#queue.peek(); waiter && this.#canStart(waiter); waiter = this.#queue.peek()) {
      this.#queue.shift();
      const cost = waiter.sample.bytes * (this.#isThrottled() ? THROTTLED_COST : 1);
      if (!waiter.isRetry) this.#freeSlots--;
      this.#freeBytes -= cost;
      this.#attempts++;
      waiter.start(cost);
    }
  }

  #canStart({ isRetry }: Waiter): boolean {
    if (this.#cancelPause || this.#freeBytes <= 0 || (!isRetry && this.#freeSlots <= 0)) return false;
    return this.#attempts < MAX_WHILE_THROTTLED || !this.#isThrottled();
  }

  #isThrottled(): boolean {
    return clock.now() < this.#pausedUntil + THROTTLE_MS;
  }

  #endAttempt(cost: number): void {
    this.#attempts--;
    this.#freeBytes += cost;
    this.#dispatch();
  }

  /** The session's retry policy, with the waits that the server asks for shared by all samples. */
  #policyFor({ bytes }: ScheduledSample, admit: NonNullable<RetryPolicy["admit"]>): RetryPolicy {
    const policy = this.#createPolicy();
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
      this.#dispatch();
    });
  }
}
