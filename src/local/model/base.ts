import { VOCAB_SIZE } from "./limits.js";
import { addScaled, createRandom, type Matrix, randomMatrix, zeros } from "./matrix.js";

export const WIDTH = 32;
const HIDDEN = 96;
export const LAYERS = ["layers.0", "layers.1"] as const;
export type Layer = (typeof LAYERS)[number];

export type WeightName = `${Layer}.${`attn.${"q" | "k" | "v" | "o"}` | `mlp.${"up" | "down"}`}` | "unembed";
/** Each matrix is shaped [outputs, inputs]. */
export type Weights = Record<WeightName, Matrix>;

/**
 * A position is embedded with a fading trace of the tokens before it, by these factors. Random attention cannot find
 * recent tokens, so a short run would otherwise be spent on learning that.
 */
const TRACE = [0.75, 0.5, 0.35, 0.25];

interface Frozen {
  embeddings: Matrix;
  weights: Weights;
}

let frozen: Frozen | undefined;

function build(): Frozen {
  const linear = (name: WeightName, outputs: number, inputs: number, gain: number): [WeightName, Matrix] => [
    name,
    randomMatrix(outputs, inputs, gain / Math.sqrt(inputs), createRandom(0, name)),
  ];
  // A high gain in attention makes prompts that differ in one word look different from the first step on.
  const entries = LAYERS.flatMap((layer) => [
    linear(`${layer}.attn.q`, WIDTH, WIDTH, 3),
    linear(`${layer}.attn.k`, WIDTH, WIDTH, 1),
    linear(`${layer}.attn.v`, WIDTH, WIDTH, 1),
    linear(`${layer}.attn.o`, WIDTH, WIDTH, 3),
    linear(`${layer}.mlp.up`, HIDDEN, WIDTH, 1),
    linear(`${layer}.mlp.down`, WIDTH, HIDDEN, 1),
  ]);
  // A small gain keeps the untrained model close to uniform, so that reinforcement learning can explore.
  entries.push(linear("unembed", VOCAB_SIZE, WIDTH, 0.15));
  return {
    embeddings: randomMatrix(TRACE.length * VOCAB_SIZE, WIDTH, 1, createRandom(0, "embed")),
    weights: Object.fromEntries(entries) as Weights,
  };
}

function base(): Frozen {
  frozen ??= build();
  return frozen;
}

export const baseWeights = (): Weights => base().weights;

/** One row for each of `tokens` from position `start` on. */
export function embed(tokens: ArrayLike<number>, start: number): Matrix {
  const table = base().embeddings.data;
  const out = zeros(tokens.length - start, WIDTH);
  for (const [lag, factor] of TRACE.entries()) {
    for (let position = Math.max(start, lag); position < tokens.length; position++) {
      const entry = lag * VOCAB_SIZE + (tokens[position - lag] as number);
      addScaled(out.data, (position - start) * WIDTH, factor, table, entry * WIDTH, WIDTH);
    }
  }
  return out;
}
