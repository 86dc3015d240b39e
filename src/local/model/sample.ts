import { baseWeights, type Weights } from "./base.js";
import { drawFrom, logprobOf, type Shaping, topTokens } from "./distribution.js";
import {
  CONTEXT_LENGTH,
  check,
  checkInteger,
  checkTokens,
  MAX_SAMPLED_ENTRIES,
  MAX_SAMPLES,
  VOCAB_SIZE,
} from "./limits.js";
import { type Adapter, createFactors, loadFactors, merge } from "./lora.js";
import { createRandom, type Matrix, row } from "./matrix.js";
import { createCache, forward, type PrefixCache } from "./network.js";

export interface SampleOptions extends Shaping {
  numSamples: number;
  /** Defaults to what the context leaves, at most 256. */
  maxTokens?: number | undefined;
  seed: number;
  /** Stops in addition to end of sequence. An empty list disables all stopping, end of sequence included. */
  stop?: string[] | number[] | undefined;
  promptLogprobs: boolean;
  topkPrompt: number;
  topkSampled: number;
  /** Tokens to score at each prompt position after the first, dense [P - 1, K]. A cell of -1 is skipped and gives 0. */
  targets?: { shape: number[]; data: ArrayLike<number> } | undefined;
  /** Draws per prompt position after the first, with replacement, at the temperature and with no truncation. */
  altTokens: number;
  prefixes?: PrefixCache | undefined;
}

/** Logprobs are the model's own, whatever the temperature and truncation. The tokens include the stop. */
export interface SampledSequence {
  stop_reason: "stop" | "length";
  tokens: number[];
  logprobs: number[];
  topk?: [number, number][][];
}

export interface SampleResult {
  sequences: SampledSequence[];
  /** How many positions of the prompt were not computed again. */
  cachedTokens: number;
  promptLogprobs?: (number | null)[];
  topkPrompt?: ([number, number][] | null)[];
  /** Flat [P - 1, K]. */
  targetLogprobs?: number[];
  /** Flat [P - 1, k]. */
  altTokens?: { tokens: number[]; logprobs: number[] };
}

type Scores = Omit<SampleResult, "sequences" | "cachedTokens">;

/** Adapters are immutable, so each is merged once however often it is sampled. */
const merged = new WeakMap<Adapter, Weights>();

function weightsOf(adapter: Adapter | undefined): Weights {
  if (!adapter) return baseWeights();
  const weights = merged.get(adapter) ?? merge(loadFactors(createFactors(adapter.config), adapter.tensors));
  merged.set(adapter, weights);
  return weights;
}

/** Checks the model's own limits. The server has already checked the request against the API. */
function checkRequest(prompt: ArrayLike<number>, maxTokens: number, options: SampleOptions): void {
  const { numSamples, topkSampled, topP, targets } = options;
  check(
    prompt.length + maxTokens <= CONTEXT_LENGTH,
    `A prompt of ${prompt.length} tokens plus max_tokens ${maxTokens} exceeds the context length of ${CONTEXT_LENGTH}.`,
  );
  checkTokens("prompt", prompt);
  checkInteger("num_samples", numSamples, 1, MAX_SAMPLES);
  check(topP > 0 && topP <= 1, `top_p must be above 0 and at most 1, not ${topP}.`);
  checkInteger("topk_prompt_logprobs", options.topkPrompt, 0, VOCAB_SIZE);
  checkInteger("topk_sample_logprobs", topkSampled, 0, VOCAB_SIZE);
  checkInteger("prompt_alt_tokens_k", options.altTokens, 0, VOCAB_SIZE);
  check(
    numSamples * maxTokens * (1 + topkSampled) <= MAX_SAMPLED_ENTRIES,
    `num_samples * max_tokens * (1 + topk_sample_logprobs) must be at most ${MAX_SAMPLED_ENTRIES}. Split the request.`,
  );
  if (targets) checkTokens("target_prompt_logprobs", targets.data, -1);
}

/** Row `i` of `predictions` is the distribution of the prompt's token `i + 1`. */
function scorePrompt(prompt: number[], predictions: Matrix, options: SampleOptions): Scores {
  const { topkPrompt, targets, altTokens, temperature } = options;
  const rest = prompt.slice(1);
  const score = (tokens: number[], perRow: number): number[] =>
    tokens.map((token, i) => (token < 0 ? 0 : logprobOf(row(predictions, Math.floor(i / perRow)), token)));
  const result: Scores = {};
  if (options.promptLogprobs) result.promptLogprobs = [null, ...score(rest, 1)];
  if (topkPrompt > 0) result.topkPrompt = [null, ...rest.map((_, i) => topTokens(row(predictions, i), topkPrompt))];
  if (targets) result.targetLogprobs = score(Array.from(targets.data), targets.data.length / rest.length);
  if (altTokens > 0) {
    const random = createRandom(options.seed, "alternatives");
    const tokens = rest.flatMap((_, i) => {
      const draw = drawFrom(row(predictions, i), { temperature, topK: -1, topP: 1 });
      return Array.from({ length: altTokens }, () => draw(random));
    });
    result.altTokens = { tokens, logprobs: score(tokens, altTokens) };
  }
  return result;
}

/** Samples from an adapter, or from the base model when there is none. */
export function sample(adapter: Adapter | undefined, prompt: ArrayLike<number>, options: SampleOptions): SampleResult {
  const { topkSampled, maxTokens = Math.max(0, Math.min(256, CONTEXT_LENGTH - prompt.length)) } = options;
  checkRequest(prompt, maxTokens, options);
  const stops = stopRule(options.stop);
  const weights = weightsOf(adapter);
  const scored = options.promptLogprobs || options.topkPrompt > 0 || options.targets || options.altTokens > 0;
  // The samples take turns with one cache: each keeps the prompt's part and overwrites the rest.
  const cache = createCache(prompt.length + maxTokens);
  const wanted = scored ? prompt.length : 1;
  const cachedTokens = options.prefixes?.fill(cache, weights, prompt, prompt.length - wanted) ?? 0;
  const predictions = forward(weights, prompt, cache, cachedTokens, wanted).logprobs;
  options.prefixes?.keep(cache, weights, prompt);

  const generate = (index: number): SampledSequence => {
    const random = createRandom(options.seed, `sample ${index}`);
    const context = Array.from(prompt);
    const sequence: SampledSequence = { stop_reason: "length", tokens: [], logprobs: [] };
    if (topkSampled > 0) sequence.topk = [];
    for (let count = 0; count < maxTokens; count++) {
      const latest = count === 0 ? predictions : forward(weights, context, cache, context.length - 1).logprobs;
      const next = row(latest, latest.rows - 1);
      const token = drawFrom(next, options)(random);
      context.push(token);
      sequence.tokens.push(token);
      sequence.logprobs.push(logprobOf(next, token));
      sequence.topk?.push(topTokens(next, topkSampled));
      if (stops(sequence.tokens)) return { ...sequence, stop_reason: "stop" };
    }
    return sequence;
  };
  const sequences = Array.from({ length: options.numSamples }, (_, index) => generate(index));
  return { sequences, cachedTokens, ...scorePrompt(Array.from(prompt), predictions, options) };
}

/** The text of the ids from 256 up. */
const MARKERS = [
  "<|endoftext|>",
  "<|im_start|>",
  "<|im_end|>",
  "<think>",
  "</think>",
  "<tool_call>",
  "</tool_call>",
  "<tool_response>",
  "</tool_response>",
];
const END_OF_SEQUENCE = [256, 258];

/** One character per byte, so that string search matches bytes even where they are not valid UTF-8. */
const spell = (token: number): string => MARKERS[token - 256] ?? String.fromCharCode(token);

/** Returns a test for whether the newest of the generated tokens ends the sequence. */
function stopRule(stop: (string | number)[] | undefined): (generated: number[]) => boolean {
  if (stop?.length === 0) return () => false;
  const ids = (stop ?? []).filter((item) => typeof item === "number");
  const strings = (stop ?? []).filter((item) => typeof item === "string");
  checkTokens("stop", ids);
  check(!strings.includes(""), "A stop string must not be empty.");
  const enders = new Set([...END_OF_SEQUENCE, ...ids]);
  const patterns = strings.map((text) => Array.from(new TextEncoder().encode(text), spell).join(""));
  return (generated) =>
    enders.has(generated.at(-1) as number) ||
    // A match may end inside a marker, and every token is at least one byte long.
    patterns.some((pattern) => generated.slice(-pattern.length).map(spell).join("").includes(pattern));
}
