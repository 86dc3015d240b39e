import { baseWeights, type WeightName, type Weights } from "./base.js";
import { check, checkInteger, MAX_RANK } from "./limits.js";
import {
  addScaled,
  copy,
  createRandom,
  loadTensor,
  type Matrix,
  multiply,
  randomMatrix,
  type Tensors,
  transpose,
  zeros,
} from "./matrix.js";

export interface LoraConfig {
  rank: number;
  seed: number;
  train_attn: boolean;
  train_mlp: boolean;
  train_unembed: boolean;
}

/** An immutable copy of the trained weights: `<weight>.lora_A` is [rank, inputs], `<weight>.lora_B` [outputs, rank]. */
export interface Adapter {
  config: LoraConfig;
  tensors: Tensors;
}

/** Adapts the weight `name` to `W + scale · b · a`. */
export interface Factors {
  name: WeightName;
  scale: number;
  a: Matrix;
  b: Matrix;
}

/**
 * Dividing by the rank lets one learning rate suit every rank. Answers are learned fastest in the unembedding, while
 * the layers below it turn unstable at such a scale.
 */
const alpha = (name: WeightName): number => (name === "unembed" ? 48 : 6);

const isTrained = (config: LoraConfig, name: WeightName): boolean =>
  name === "unembed" ? config.train_unembed : name.includes(".attn.") ? config.train_attn : config.train_mlp;

/** `b` starts at zero, so a new adapter computes exactly what the base model does. */
export function createFactors(config: LoraConfig): Factors[] {
  const { rank, seed } = config;
  checkInteger("rank", rank, 1, MAX_RANK);
  const weights = baseWeights();
  const names = (Object.keys(weights) as WeightName[]).filter((name) => isTrained(config, name));
  check(names.length > 0, "At least one of train_attn, train_mlp and train_unembed must be true.");
  return names.map((name) => {
    const { rows, cols } = weights[name];
    const a = randomMatrix(rank, cols, 1 / Math.sqrt(cols), createRandom(seed, `${name}.lora_A`));
    return { name, scale: alpha(name) / rank, a, b: zeros(rows, rank) };
  });
}

/** The trainable matrices under their tensor names. */
export const parameters = (factors: Factors[]): [string, Matrix][] =>
  factors.flatMap(({ name, a, b }): [string, Matrix][] => [
    [`${name}.lora_A`, a],
    [`${name}.lora_B`, b],
  ]);

export function loadFactors(factors: Factors[], tensors: Tensors): Factors[] {
  for (const [name, matrix] of parameters(factors)) loadTensor(tensors, name, matrix);
  return factors;
}

function addProduct(out: Matrix, scale: number, left: Matrix, right: Matrix): Matrix {
  addScaled(out.data, 0, scale, multiply(left, right).data, 0, out.data.length);
  return out;
}

/** Folds the adapter into the weights, which makes the cost of a token independent of the rank. */
export function merge(factors: Factors[]): Weights {
  const weights = { ...baseWeights() };
  for (const { name, scale, a, b } of factors) weights[name] = addProduct(copy(weights[name]), scale, b, transpose(a));
  return weights;
}

/** The chain rule from the gradient of a merged weight to those of its factors. */
export const factorGradients = ({ name, scale, a, b }: Factors, dWeight: Matrix): Factors => ({
  name,
  scale,
  a: addProduct(zeros(a.rows, a.cols), scale, transpose(b), transpose(dWeight)),
  b: addProduct(zeros(b.rows, b.cols), scale, dWeight, a),
});
