import { attend, attendBackward, type Memory } from "./attention.js";
import { embed, LAYERS, type Layer, type WeightName, type Weights, WIDTH } from "./base.js";
import { gate, linearBackward, logSoftmax, normalize, normalizeBackward, residual } from "./layers.js";
import { type Matrix, multiply, tail, zeros } from "./matrix.js";

export type Cache = Record<Layer, Memory>;

/** Gradients of the weights that are being trained. */
export type Gradients = Map<WeightName, Matrix>;

type Activations = Record<"input" | "attnIn" | "queries" | "mixed" | "middle" | "mlpIn" | "hidden", Matrix>;

export interface Pass {
  /** The distribution of the next token, a row per position. */
  logprobs: Matrix;
  output: Matrix;
  steps: (Activations & { layer: Layer; memory: Memory })[];
}

export function createCache(length: number): Cache {
  const entries = LAYERS.map((layer) => [layer, { keys: zeros(length, WIDTH), values: zeros(length, WIDTH) }]);
  return Object.fromEntries(entries) as Cache;
}

/**
 * Runs the positions from `start` on, given a cache that holds the earlier ones, and predicts from the last `wanted`.
 * There is no final norm: it would cap the confidence that a run with a frozen unembedding can reach.
 */
export function forward(
  weights: Weights,
  tokens: ArrayLike<number>,
  cache: Cache = createCache(tokens.length),
  start = 0,
  wanted = tokens.length - start,
): Pass {
  const steps: Pass["steps"] = [];
  let input = embed(tokens, start);
  for (const layer of LAYERS) {
    const memory = cache[layer];
    const attnIn = normalize(input);
    memory.keys.data.set(multiply(attnIn, weights[`${layer}.attn.k`]).data, start * WIDTH);
    memory.values.data.set(multiply(attnIn, weights[`${layer}.attn.v`]).data, start * WIDTH);
    const rows = layer === LAYERS.at(-1) ? wanted : input.rows;
    const queries = multiply(tail(attnIn, rows), weights[`${layer}.attn.q`]);
    const mixed = attend(queries, memory, tokens.length);
    const middle = residual(tail(input, rows), mixed, weights[`${layer}.attn.o`]);
    const mlpIn = normalize(middle);
    const hidden = gate(multiply(mlpIn, weights[`${layer}.mlp.up`]));
    steps.push({ layer, memory, input, attnIn, queries, mixed, middle, mlpIn, hidden });
    input = residual(middle, hidden, weights[`${layer}.mlp.down`]);
  }
  return { logprobs: logSoftmax(multiply(input, weights.unembed)), output: input, steps };
}

/** Adds to `gradients`. The pass must have covered every position. */
export function backward(weights: Weights, { output, steps }: Pass, dLogits: Matrix, gradients: Gradients): void {
  const through = (name: WeightName, x: Matrix, dy: Matrix): Matrix => {
    const dx = zeros(x.rows, x.cols);
    linearBackward(x, weights[name], dy, gradients.get(name), dx);
    return dx;
  };
  const dStream = through("unembed", output, dLogits);
  if (gradients.size === 1 && gradients.has("unembed")) return;
  for (const { layer, memory, input, attnIn, queries, mixed, middle, mlpIn, hidden } of steps.toReversed()) {
    const dHidden = gate(through(`${layer}.mlp.down`, hidden, dStream), hidden);
    normalizeBackward(middle, through(`${layer}.mlp.up`, mlpIn, dHidden), dStream);
    // Below the first layer lie only the frozen embeddings.
    const isFirst = layer === LAYERS[0];
    if (isFirst && !gradients.has(`${layer}.attn.o`)) return;
    const d = attendBackward(queries, memory, mixed, through(`${layer}.attn.o`, mixed, dStream));
    const dAttnIn = isFirst ? undefined : zeros(input.rows, WIDTH);
    for (const part of ["q", "k", "v"] as const) {
      const name = `${layer}.attn.${part}` as const;
      linearBackward(attnIn, weights[name], d[part], gradients.get(name), dAttnIn);
    }
    if (dAttnIn) normalizeBackward(input, dAttnIn, dStream);
  }
}

/** Prompts are reused in whole blocks, as by the engines that serve large models. */
const BLOCK = 16;

/** The keys and values of the latest prompt, for a next one that begins in the same way. */
export class PrefixCache {
  #latest: { weights: Weights; prompt: number[]; cache: Cache } | undefined;

  /** Copies what is known of the prompt into `cache`, and returns how many positions that is, at most `limit`. */
  fill(cache: Cache, weights: Weights, prompt: ArrayLike<number>, limit: number): number {
    const latest = this.#latest;
    if (latest?.weights !== weights) return 0;
    let shared = 0;
    while (shared < limit && latest.prompt[shared] === prompt[shared]) shared++;
    shared -= shared % BLOCK;
    for (const layer of LAYERS)
      for (const part of ["keys", "values"] as const)
        cache[layer][part].data.set(latest.cache[layer][part].data.subarray(0, shared * WIDTH));
    return shared;
  }

  keep(cache: Cache, weights: Weights, prompt: ArrayLike<number>): void {
    this.#latest = { weights, prompt: Array.from(prompt), cache };
  }
}
