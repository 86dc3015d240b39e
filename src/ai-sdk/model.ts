import { type ChatFormat, createRenderer, formatForModel, type RendererOptions } from "../chat/index.js";
import { RENDERER_OPTIONS } from "../chat/options.js";
import type { SamplingClient, Tokenizer } from "../index.js";
import { invalid } from "../runtime/core/errors.js";
import { assertValid } from "../runtime/core/validation.js";
import { generate, type RecordedTurn, type Setup } from "./generate.js";
import { History } from "./history.js";
import { toStream } from "./stream.js";
import type { Model } from "./types.js";

/** Settings for `createLanguageModel` and `recordEpisode`. */
export interface LanguageModelOptions extends RendererOptions {
  /** The chat format. Defaults to `formatForModel` of the sampler's base model. */
  format?: ChatFormat | undefined;
  /** Defaults to the sampler's. */
  tokenizer?: Tokenizer | undefined;
  /** The limit for a call that sets none of its own. Defaults to 2,048. */
  maxOutputTokens?: number | undefined;
  /** Ends the wait for the tokenizer. A call of the model takes its own `abortSignal`. */
  signal?: AbortSignal | undefined;
}

/** An episode that is being recorded. `tinkex/train` takes it, or any object with its `turns`, as an episode. */
export interface Recording {
  /** The model to give to the agent, for this episode alone. */
  model: Model;
  /** A prompt and its sampled sequence for each call of `model` that has succeeded, in the order that they ended. */
  turns: readonly RecordedTurn[];
}

const OPTIONS = {
  format: { type: ["string"] },
  tokenizer: { type: ["object"] },
  maxOutputTokens: { type: ["integer"], minimum: 1 },
  signal: { type: ["object"] },
  ...RENDERER_OPTIONS,
} satisfies Record<keyof LanguageModelOptions, Parameters<typeof assertValid>[0]>;

/**
 * A sampler as a language model of the Vercel AI SDK. It keeps nothing between calls, so any number can share it.
 *
 * @example
 * const { text } = await generateText({ model: await createLanguageModel(sampler), prompt: "Name a green fruit." });
 */
export async function createLanguageModel(sampler: SamplingClient, options: LanguageModelOptions = {}): Promise<Model> {
  return toModel(await setUp(sampler, options));
}

/**
 * A language model for one episode, and the exact tokens and logprobs of every call that is made of it.
 *
 * @example
 * const { model, turns } = await recordEpisode(sampler);
 * await generateText({ model, tools, prompt, stopWhen: stepCountIs(5) });
 * const data = policyGradientDatums({ turns }, { advantage });
 */
export async function recordEpisode(sampler: SamplingClient, options: LanguageModelOptions = {}): Promise<Recording> {
  const setup = await setUp(sampler, options);
  const turns: RecordedTurn[] = [];
  return { model: toModel({ ...setup, episode: { turns, history: new History(setup) } }), turns };
}

async function setUp(sampler: SamplingClient, options: LanguageModelOptions): Promise<Setup> {
  if (typeof sampler?.sample !== "function") {
    throw invalid("sampler must be a SamplingClient, such as createSamplingClient gives. Is an await missing?");
  }
  if (options instanceof AbortSignal) throw invalid("A signal goes inside the options: { signal }.");
  assertValid({ type: ["object"], properties: OPTIONS }, options, "options");
  const { format, tokenizer: given, maxOutputTokens = 2048, signal, ...rendering } = options;
  const modelId = await sampler.getBaseModel({ signal });
  const tokenizer = given ?? (await sampler.getTokenizer({ signal }));
  const renderer = createRenderer(format ?? formatForModel(modelId), tokenizer, rendering);
  return { sampler, modelId, tokenizer, renderer, maxOutputTokens };
}

const toModel = (setup: Setup): Model => ({
  specificationVersion: "v3",
  provider: "tinkex",
  modelId: setup.modelId,
  // Otherwise the AI SDK would download a linked file, only for it to be refused.
  supportedUrls: { "*/*": [/^/] },
  doGenerate: (call) => generate(setup, call),
  doStream: async (call) => ({ stream: toStream(await generate(setup, call)) }),
});
