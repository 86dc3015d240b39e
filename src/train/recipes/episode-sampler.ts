import {
  type CallOptions,
  ModelInput,
  type SampleParams,
  type SamplingClient,
  TinkerError,
  type Tokenizer,
} from "../../index.js";
import { withSignals } from "../../runtime/core/abort.js";
import { hasStatus, invalid } from "../../runtime/core/errors.js";
import type { Turn } from "../datums/episode.js";
import type { TokenBudget } from "../loop/budget.js";
import { sum } from "../sums.js";

/** The settings of the request that a sequence came from. Sequences of one request share one object. */
export type SampleSettings = Pick<SampleParams, "sampling_params" | "num_samples">;

/** What the episodes of one round share. */
export interface RoundScope {
  budget: TokenBudget;
  /** Aborts when the round is over. */
  signal: AbortSignal;
  /** Ends the round with a fault that is not the episode's own. */
  stop(error: unknown): void;
  tokenizer(): Tokenizer | Promise<Tokenizer>;
}

/** Finds a fault of the service or the budget in an error, also if the user's code has wrapped it. */
export function serviceFaultIn(error: unknown, depth = 0): TinkerError | undefined {
  if (!(error instanceof Error) || depth > 8) return undefined;
  if (!(error instanceof TinkerError)) return serviceFaultIn(error.cause, depth + 1);
  const { code, reason, category } = error;
  if (code === "tokenizer" || code === "file") return undefined;
  const affectsEveryCall =
    ["closed", "session_ended", "unsupported_version"].includes(code) || hasStatus(error, 401, 402, 403, 407);
  return affectsEveryCall || category !== "user" || reason === "model_lost" || reason === "over_budget"
    ? error
    : undefined;
}

const keyOf = (promptLength: number, tokens: readonly number[]): string => `${promptLength}:${tokens}`;

/**
 * Wraps a sampler for one episode. Each call counts against the budget and ends with the round. A fault of the service
 * ends the round, even if the rollout catches it. `settingsOf` tells how a turn of the episode was sampled.
 */
export function episodeSampler(
  target: SamplingClient,
  { budget, signal, stop, tokenizer }: RoundScope,
): { sampler: SamplingClient; settingsOf(turn: Turn): SampleSettings | undefined } {
  const requests = new Map<string, SampleSettings>();
  const lengthOf = async (prompt: SampleParams["prompt"]): Promise<number> =>
    ModelInput.length(typeof prompt === "string" ? await ModelInput.fromText(prompt, { client: target }) : prompt);

  function charge<T>(
    most: number,
    options: CallOptions,
    call: (options: CallOptions) => Promise<T>,
    usedBy: (result: T) => number,
  ): Promise<T> {
    return withSignals([options.signal, signal], async (either) => {
      const settle = await budget.reserve(most, either);
      try {
        const result = await call({ ...options, signal: either });
        settle(usedBy(result));
        return result;
      } catch (error) {
        // Unless the request itself was refused, the server may have done the work.
        settle(error instanceof TinkerError && error.category === "user" ? 0 : most);
        throw error;
      }
    }).catch((error: unknown) => {
      const fault = serviceFaultIn(error);
      if (fault) stop(fault);
      throw error;
    });
  }

  const overrides: Pick<SamplingClient, "computeLogprobs" | "getTokenizer"> & { sample: unknown } = {
    async sample(params: SampleParams, options: CallOptions = {}) {
      const longest = params.sampling_params?.max_tokens;
      if (longest === undefined && budget.limit < Infinity) {
        throw invalid("Under a tokenBudget, every sample needs sampling_params.max_tokens.");
      }
      const settings = { num_samples: params.num_samples, sampling_params: { ...params.sampling_params } };
      const prompt = await lengthOf(params.prompt);
      const result = await charge(
        // A count that is not a number is left for the sampler to refuse.
        Math.max(0, Math.ceil((params.num_samples ?? 1) * (prompt + (longest ?? 0)))) || 0,
        options,
        (linked) => target.sample(params, linked),
        ({ sequences }) => sum(sequences.map(({ tokens }) => prompt + tokens.length)),
      );
      for (const { tokens } of result.sequences) requests.set(keyOf(prompt, tokens), settings);
      return result;
    },
    async computeLogprobs(params, options = {}) {
      const tokens = (await lengthOf(params.prompt)) + 1;
      const call = (linked: CallOptions) => target.computeLogprobs(params, linked);
      return charge(tokens, options, call, () => tokens);
    },
    getTokenizer: async () => tokenizer(),
  };
  const sampler = new Proxy(target, {
    get(_, key) {
      const value = Reflect.get(Object.hasOwn(overrides, key) ? overrides : target, key);
      // Private fields cannot be reached through a proxy.
      return typeof value === "function" && key !== "constructor" ? value.bind(target) : value;
    },
  });
  return { sampler, settingsOf: (turn) => requests.get(keyOf(ModelInput.length(turn.prompt), turn.sequence.tokens)) };
}
