import { type CallOptions, ModelInput, type SampleParams, type SamplingClient, TinkerError } from "../../index.js";
import { withSignals } from "../../runtime/core/abort.js";
import { invalid } from "../../runtime/core/errors.js";
import { sum } from "../sums.js";
import type { Budget, Charge } from "./budget.js";

type Overrides = Partial<Pick<SamplingClient, "close" | "computeLogprobs" | "getTokenizer" | "getHandle" | "warn">> & {
  sample?(params: SampleParams, options?: CallOptions): ReturnType<SamplingClient["sample"]>;
};

/** The same sampler with some methods replaced. It is still a `SamplingClient` to `instanceof`. */
export const wrapSampler = (target: SamplingClient, overrides: Overrides): SamplingClient =>
  new Proxy(target, {
    get(_, key) {
      const value = Reflect.get(Object.hasOwn(overrides, key) ? overrides : target, key);
      // Private fields cannot be reached through a proxy.
      return typeof value === "function" && key !== "constructor" ? value.bind(target) : value;
    },
  });

export const inputOf = async (sampler: SamplingClient, prompt: SampleParams["prompt"]): Promise<ModelInput> =>
  typeof prompt === "string" ? ModelInput.fromText(prompt, { client: sampler }) : (prompt as ModelInput);

/** Wraps a sampler of `model` so that each call counts against the budget, and ends when the signal aborts. */
export function meteredSampler(
  target: SamplingClient,
  { budget, model, signal }: { budget: Budget; model?: string | undefined; signal: AbortSignal },
  overrides?: Overrides,
): SamplingClient {
  const lengthOf = async (prompt: SampleParams["prompt"]): Promise<number> =>
    ModelInput.length(await inputOf(target, prompt));

  function charge<T>(
    most: Charge,
    options: CallOptions,
    call: (options: CallOptions) => Promise<T>,
    usedBy: (result: T) => Charge,
  ): Promise<T> {
    return withSignals([options.signal, signal], async (either) => {
      const settle = await budget.reserve([most], either);
      try {
        const result = await call({ ...options, signal: either });
        settle([usedBy(result)]);
        return result;
      } catch (error) {
        // Unless the request itself was refused, the server may have done the work.
        settle(error instanceof TinkerError && error.category === "user" ? [] : [most]);
        throw error;
      }
    });
  }

  return wrapSampler(target, {
    // The run closes its own samplers, which others may still be using.
    async close() {},
    async sample(params, options = {}) {
      const longest = params.sampling_params?.max_tokens;
      if (longest === undefined && budget.isLimited) {
        throw invalid("Under a budget, every sample needs sampling_params.max_tokens.");
      }
      // A count that is not valid is left for the sampler to refuse.
      const [count, each] = [params.num_samples ?? 1, longest].map((n) => Math.max(0, Math.ceil(Number(n)) || 0));
      const prompt = await lengthOf(params.prompt);
      // All but the first of a request's prompts are billed as cached.
      const usage = (cached: number, sample: number): Charge => {
        const cached_prefill = cached + Math.max(0, (count as number) - 1) * prompt;
        return { model, prefill: prompt - cached, cached_prefill, sample };
      };
      return charge(
        usage(0, (count as number) * (each as number)),
        options,
        (linked) => target.sample(params, linked),
        ({ prompt_cache_hit_tokens: cached, sequences }) =>
          usage(Math.min(cached ?? 0, prompt), sum(sequences.map(({ tokens }) => tokens.length))),
      );
    },
    async computeLogprobs(params, options = {}) {
      const usage = { model, prefill: await lengthOf(params.prompt), sample: 1 };
      const call = (linked: CallOptions) => target.computeLogprobs(params, linked);
      return charge(usage, options, call, () => usage);
    },
    ...overrides,
  });
}
