import { ModelInput, type SampleParams, type SamplingClient, TinkerError } from "../../index.js";
import { withSignals } from "../../runtime/core/abort.js";
import { clock } from "../../runtime/core/clock.js";
import { hasStatus, isError } from "../../runtime/core/errors.js";
import type { Turn } from "../datums/episode.js";
import { inputOf, wrapSampler } from "../loop/sampler.js";

/** The share of a time limit that one wait for a sample can use up. */
const MAX_WAIT_SHARE = 1 / 20;

/** The settings of the request that a sequence came from. Sequences of one request share one object. */
export type SampleSettings = Pick<SampleParams, "sampling_params" | "num_samples">;

/** Finds a fault of the service or the budget in an error, also if the user's code has wrapped it. */
export function serviceFaultIn(error: unknown, depth = 0): TinkerError | undefined {
  if (!isError(error) || depth > 8) return undefined;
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
  /** When a call last began or ended, or the time limit was last checked. */
  #changedAt = 0;
  /** How much more of the current wait counts towards the time limit. */
  #countableMs = 0;
  #usedMs = 0;
  #limitMs = Infinity;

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

  /**
   * Calls `onTimeout` once the episode has used `ms`, and returns the function that cancels. Each wait for a sample counts
   * for a small share at most. An outage, a pause or a wait for the budget then never fails an episode, which would be
   * trained on as the model's fault, while an agent that samples without end still runs out of time.
   */
  startTimeLimit(ms: number, onTimeout: () => void): () => void {
    [this.#limitMs, this.#changedAt] = [ms, clock.now()];
    const check = (): void => {
      this.#countTime();
      const leftMs = ms - this.#usedMs;
      if (leftMs <= 0) onTimeout();
      else cancel = clock.after(Math.max(leftMs, MAX_WAIT_SHARE * ms), check);
    };
    let cancel = clock.after(ms, check);
    return () => cancel();
  }

  #countTime(): void {
    const elapsedMs = clock.now() - this.#changedAt;
    const countedMs = this.#pending > 0 ? Math.min(elapsedMs, this.#countableMs) : elapsedMs;
    this.#usedMs += countedMs;
    this.#countableMs -= countedMs;
    this.#changedAt += elapsedMs;
  }

  async #call<T>(given: AbortSignal | undefined, call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.#countTime();
    this.#countableMs = MAX_WAIT_SHARE * this.#limitMs;
    this.#pending++;
    try {
      return await withSignals([given, this.signal], call);
    } catch (error) {
      const fault = serviceFaultIn(error);
      if (fault) this.onFault(fault);
      throw error;
    } finally {
      this.#countTime();
      this.#pending--;
    }
  }
}

const keyOf = ({ prompt, sequence }: Turn): string => `${ModelInput.length(prompt)}:${sequence.tokens}`;
