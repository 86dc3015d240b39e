import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { ModelInput, type SampleParams, type SamplingClient, TinkerError } from "../../index.js";
import { withSignals } from "../../runtime/core/abort.js";
import { clock } from "../../runtime/core/clock.js";
import { hasStatus } from "../../runtime/core/errors.js";
import type { Turn } from "../datums/episode.js";
import { inputOf, wrapSampler } from "../loop/sampler.js";

/** The settings of the request that a sequence came from. Sequences of one request share one object. */
export type SampleSettings = Pick<SampleParams, "sampling_params" | "num_samples">;

/** Finds a fault of the service or the budget in an error, also if the user's code has wrapped it. */
export function serviceFaultIn(error: unknown, depth = 0): TinkerError | undefined {
  if (!(error instanceof Error) || depth > 8) return undefined;
  if (!(error instanceof TinkerError)) return serviceFaultIn(error.cause, depth + 1);
  const { code, reason, category, status, data } = error;
  if (reason === "model_lost" || reason === "over_budget") return error;
  if (reason === "user_code" || ["validation", "config", "tokenizer", "file"].includes(code)) return undefined;
  // Only a refusal of this request's own content is the episode's fault. The API explains those in JSON, and proxies do not.
  const isAboutContent = status === undefined || (hasStatus(error, 400, 413, 422) && typeof data === "object");
  return ["api_status", "request_failed"].includes(code) && category === "user" && isAboutContent ? undefined : error;
}

/** One episode's use of a sampler. */
export class EpisodeSampler {
  /** Each call ends with the episode. A fault of the service is passed to `onFault`, even if the rollout catches it. */
  readonly sampler: SamplingClient;
  /** The first sequence of each request, in the order in which they arrived. */
  readonly turns: Turn[] = [];
  /** Whether the rollout may have sampled from another thread or process. */
  sharedHandle = false;
  readonly #requests = new Map<string, SampleSettings>();
  #pending = 0;
  #waitedMs = 0;
  #waitingSince = 0;

  constructor(
    target: SamplingClient,
    private readonly signal: AbortSignal,
    private readonly onFault: (error: TinkerError) => void,
    extra: Pick<SampleParams, "record_stability_info"> = {},
  ) {
    this.sampler = wrapSampler(target, {
      sample: (params, options = {}) =>
        this.#call(options.signal, async (signal) => {
          const settings = { num_samples: params?.num_samples, sampling_params: { ...params?.sampling_params } };
          const result = await target.sample({ ...params, ...extra }, { ...options, signal });
          const prompt = await inputOf(target, params.prompt);
          for (const sequence of result.sequences) this.#requests.set(keyOf({ prompt, sequence }), settings);
          if (result.sequences[0]) this.turns.push({ prompt, sequence: result.sequences[0] });
          return result;
        }),
      computeLogprobs: (params, options = {}) =>
        this.#call(options.signal, (signal) => target.computeLogprobs(params, { ...options, signal })),
      getHandle: () => {
        this.sharedHandle = true;
        return target.getHandle();
      },
    });
  }

  /** How a turn was sampled, if it came from this sampler. */
  settingsOf(turn: Turn): SampleSettings | undefined {
    return this.#requests.get(keyOf(turn));
  }

  /** The time during which a call has been pending. */
  get waitedMs(): number {
    return this.#waitedMs + (this.#pending > 0 ? clock.now() - this.#waitingSince : 0);
  }

  async #call<T>(given: AbortSignal | undefined, call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.#pending++ === 0) this.#waitingSince = clock.now();
    try {
      return await withSignals([given, this.signal], call);
    } catch (error) {
      const fault = serviceFaultIn(error);
      if (fault) this.onFault(fault);
      throw error;
    } finally {
      if (--this.#pending === 0) this.#waitedMs += clock.now() - this.#waitingSince;
    }
  }
}

const keyOf = ({ prompt, sequence }: Turn): string => `${ModelInput.length(prompt)}:${sequence.tokens}`;

/**
 * Calls `onTimeout` after `ms`, and returns the function that cancels. While the service is paused or being retried,
 * waiting for it does not count, or an outage would be trained on as a batch of failed episodes.
 */
export function startTimeLimit(ms: number, sampler: EpisodeSampler, onTimeout: () => void): () => void {
  const stopWatching = watchService();
  let cancel: () => void;
  const start = (leftMs: number): void => {
    const [startedAt, waitedBefore] = [clock.now(), sampler.waitedMs];
    cancel = clock.after(leftMs, () => {
      const waitedMs = sampler.waitedMs - waitedBefore;
      if (waitedMs > 0 && troubleUntil > startedAt) start(waitedMs);
      else onTimeout();
    });
  };
  start(ms);
  return () => {
    cancel();
    stopWatching();
  };
}

/** A client reports a lasting pause once a minute. */
const PAUSE_REPORT_MS = 65_000;
const CHANNELS = ["tinkex:retry", "tinkex:pause"];
let troubleUntil = -Infinity;
let watchers = 0;

function noteTrouble(event: unknown): void {
  const { delayMs = PAUSE_REPORT_MS } = event as { delayMs?: number };
  troubleUntil = Math.max(troubleUntil, clock.now() + delayMs);
}

/** A sampler does not expose its client's events, so this listens to those of all clients. */
function watchService(): () => void {
  if (watchers++ === 0) for (const name of CHANNELS) subscribe(name, noteTrouble);
  return () => {
    if (--watchers > 0) return;
    for (const name of CHANNELS) unsubscribe(name, noteTrouble);
    troubleUntil = -Infinity;
  };
}
