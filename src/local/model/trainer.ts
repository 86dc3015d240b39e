import { Adam, type AdamParams, type OptimizerState } from "./adam.js";
import type { Weights } from "./base.js";
import { check, fitsFloat32, VOCAB_SIZE } from "./limits.js";
import {
  type Adapter,
  createFactors,
  type Factors,
  factorGradients,
  type LoraConfig,
  loadFactors,
  merge,
  parameters,
} from "./lora.js";
import { type Example, prepare, type Term } from "./losses.js";
import { copy, type Matrix, toTensor, zeros } from "./matrix.js";
import { backward as backpropagate, forward, type Gradients } from "./network.js";

/** Carries the gradients at the picked `cells` of `logprobs` back through the log-softmax. */
function logitGradients(logprobs: Matrix, cells: number[], terms: Term[]): Matrix {
  const out = zeros(logprobs.rows, VOCAB_SIZE);
  const totals = new Float64Array(logprobs.rows);
  for (const [i, [, gradient]] of terms.entries()) {
    const cell = cells[i] as number;
    (out.data[cell] as number) += gradient;
    (totals[Math.floor(cell / VOCAB_SIZE)] as number) += gradient;
  }
  for (const [position, total] of totals.entries()) {
    if (total === 0) continue;
    for (let cell = position * VOCAB_SIZE; cell < (position + 1) * VOCAB_SIZE; cell++) {
      (out.data[cell] as number) -= total * Math.exp(logprobs.data[cell] as number);
    }
  }
  return out;
}

/** One LoRA training run: an adapter, its accumulated gradients and its optimizer. */
export class Trainer {
  readonly config: LoraConfig;
  readonly #factors: Factors[];
  readonly #adam: Adam;
  /** Held for the merged weights, and carried to the factors once per step. */
  #gradients: Gradients;
  #merged: Weights | undefined;

  constructor(config: LoraConfig) {
    this.config = Object.freeze({ ...config });
    this.#factors = createFactors(config);
    this.#adam = new Adam(parameters(this.#factors));
    this.#gradients = new Map(this.#factors.map(({ name, a, b }) => [name, zeros(b.rows, a.cols)]));
  }

  /** Starts with no accumulated gradients, and with a fresh optimizer unless its state is given. */
  static restore(adapter: Adapter, optimizer?: OptimizerState): Trainer {
    const trainer = new Trainer(adapter.config);
    loadFactors(trainer.#factors, adapter.tensors);
    if (optimizer) trainer.#adam.load(optimizer);
    return trainer;
  }

  /**
   * Returns the logprobs of each datum's targets and the plain sum of the loss, and with `backward` accumulates its
   * gradients. They are added datum by datum, so the sum does not depend on how a batch is split over calls.
   */
  run(
    examples: Example[],
    loss: string,
    options: Record<string, number | string>,
    backward: boolean,
  ): { logprobs: Float32Array[]; loss: number } {
    const objectives = prepare(examples, loss, options);
    this.#merged ??= merge(this.#factors);
    const weights = this.#merged;
    // Working on a copy lets a refusal halfway through leave the accumulated gradients as they were.
    const gradients = backward ? new Map([...this.#gradients].map(([name, sum]) => [name, copy(sum)])) : undefined;
    let total = 0;
    const logprobs = objectives.map((objective, index) => {
      const { tokens, targets } = objective;
      const pass = forward(weights, tokens);
      const perPosition = targets.length / tokens.length;
      const cells = targets.map((target, i) => Math.floor(i / perPosition) * VOCAB_SIZE + target);
      const picked = cells.map((cell) => pass.logprobs.data[cell] as number);
      const terms = objective.terms(picked);
      total += terms.reduce((sum, [value]) => sum + value, 0);
      check(
        fitsFloat32(total) && picked.every(fitsFloat32),
        `Datum ${index}: the ${loss} loss is not finite in float32. Check its inputs and the learning rate.`,
      );
      if (gradients) backpropagate(weights, pass, logitGradients(pass.logprobs, cells, terms), gradients);
      return Float32Array.from(picked);
    });
    for (const { data } of gradients?.values() ?? []) {
      check(data.every(fitsFloat32), `The ${loss} gradient is not finite in float32. Scale its inputs down.`);
    }
    this.#gradients = gradients ?? this.#gradients;
    return { logprobs, loss: total };
  }

  /** Applies the accumulated gradients with AdamW, then zeroes them. `gradNorm` is taken before clipping. */
  step(adam: AdamParams): { gradNorm: number } {
    const gradients = this.#factors.map((pair) => factorGradients(pair, this.#gradients.get(pair.name) as Matrix));
    const matrices = parameters(gradients).map(([, matrix]) => matrix);
    const gradNorm = this.#adam.step(matrices, adam);
    for (const { data } of this.#gradients.values()) data.fill(0);
    this.#merged = undefined;
    return { gradNorm };
  }

  adapter(): Adapter {
    const entries = parameters(this.#factors).map(([name, matrix]) => [name, toTensor(matrix)]);
    return { config: { ...this.config }, tensors: Object.fromEntries(entries) };
  }

  optimizerState(): OptimizerState {
    return this.#adam.save();
  }
}
