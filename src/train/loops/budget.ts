import { type CallOptions, ModelInput, type SampleParams, type SamplingClient, type TinkerError } from "../../index.js";
import { withSignals } from "../../runtime/async/abort.js";
import { invalid } from "../../runtime/errors.js";
import { sum } from "../sums.js";

/** Counts a run's tokens before they are sent. */
export class Budget {
  /** Set once something has been refused. */
  refusal: TinkerError | undefined;

  constructor(
    readonly limit: number,
    public spent: number,
    private readonly record: (spent: number) => Promise<void>,
  ) {}

  take(tokens: number): void {
    if (this.spent + tokens > this.limit) {
      const message = `tokenBudget is ${this.limit}, and the run needs ${this.spent + tokens} to go on. Raise it.`;
      this.refusal ??= invalid(message);
    }
    if (this.refusal) throw this.refusal;
    this.spent += tokens;
  }

  /** The count is on disk first, so that work lost in a kill still counts. */
  async spend(tokens: number): Promise<void> {
    this.take(tokens);
    await this.save();
  }

  save(): Promise<void> {
    return this.record(this.spent);
  }
}

/** The same sampler, but each call counts against the budget and ends with the run. */
export function metered(sampler: SamplingClient, budget: Budget, signal: AbortSignal): SamplingClient {
  const lengthOf = async (prompt: SampleParams["prompt"]): Promise<number> =>
    ModelInput.length(typeof prompt === "string" ? await ModelInput.fromText(prompt, { client: sampler }) : prompt);

  /** Sets aside the most that a call can use, and gives back the rest afterwards. */
  async function charge<T>(
    most: number,
    given: CallOptions,
    call: (options: CallOptions) => Promise<T>,
    used: (result: T) => number,
  ): Promise<T> {
    const signals = [given.signal, signal];
    for (const each of signals) each?.throwIfAborted();
    budget.take(most);
    const result = await withSignals(signals, (either) => call({ ...given, signal: either })).catch(
      (error: TinkerError) => {
        // After any other failure, the server may have done the work.
        if (error?.category === "user") budget.spent -= most;
        throw error;
      },
    );
    budget.spent += used(result) - most;
    return result;
  }

  const overrides: Pick<SamplingClient, "computeLogprobs"> & { sample: unknown } = {
    async sample(params: SampleParams, options: CallOptions = {}) {
      const longest = params.sampling_params?.max_tokens;
      if (longest === undefined && budget.limit < Infinity) {
        throw invalid("Under a tokenBudget, every sample needs sampling_params.max_tokens.");
      }
      const prompt = await lengthOf(params.prompt);
      return charge(
        // A count that is no number is left for the sampler to refuse.
        (params.num_samples ?? 1) * (prompt + (longest ?? 0)) || 0,
        options,
        (linked) => sampler.sample(params, linked),
        ({ sequences }) => sum(sequences.map(({ tokens }) => prompt + tokens.length)),
      );
    },
    async computeLogprobs(params, options = {}) {
      const tokens = (await lengthOf(params.prompt)) + 1;
      const call = (linked: CallOptions) => sampler.computeLogprobs(params, linked);
      return charge(tokens, options, call, () => tokens);
    },
  };
  return new Proxy(sampler, {
    get(target, key) {
      const value = Reflect.get(Object.hasOwn(overrides, key) ? overrides : target, key);
      // Private fields cannot be reached through a proxy.
      return typeof value === "function" && key !== "constructor" ? value.bind(target) : value;
    },
  });
}
