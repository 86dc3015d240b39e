import { check, checkInteger, fitsFloat32 } from "./limits.js";
import { dot, loadTensor, type Matrix, type Tensors, toTensor, zeros } from "./matrix.js";

export interface AdamParams {
  learning_rate: number;
  beta1: number;
  beta2: number;
  eps: number;
  /** Decoupled from the gradient. */
  weight_decay: number;
  /** Bound on the global norm; 0 or less turns clipping off. */
  grad_clip_norm: number;
}

/** The moments of each adapter tensor are named `<tensor>.exp_avg` and `<tensor>.exp_avg_sq`. */
export interface OptimizerState {
  step: number;
  tensors: Tensors;
}

interface Slot {
  name: string;
  value: Matrix;
  mean: Matrix;
  square: Matrix;
}

const blank = ({ rows, cols }: Matrix): Matrix => zeros(rows, cols);

function advance(slot: Slot, { data: gradient }: Matrix, clip: number, step: number, params: AdamParams): Slot {
  const { learning_rate: rate, beta1, beta2, eps, weight_decay: decay } = params;
  const [value, mean, square] = [blank(slot.value), blank(slot.value), blank(slot.value)];
  const meanBias = 1 - beta1 ** step;
  const squareBias = 1 - beta2 ** step;
  for (let i = 0; i < gradient.length; i++) {
    const g = clip * (gradient[i] as number);
    const m = beta1 * (slot.mean.data[i] as number) + (1 - beta1) * g;
    const v = beta2 * (slot.square.data[i] as number) + (1 - beta2) * g * g;
    // With eps 0, a weight that has never had a gradient would become 0 / 0.
    const direction = m === 0 ? 0 : m / meanBias / (Math.sqrt(v / squareBias) + eps);
    const next = (slot.value.data[i] as number) * (1 - rate * decay) - rate * direction;
    check(fitsFloat32(next), "This step would make the weights non-finite. Lower learning_rate or raise eps.");
    value.data[i] = next;
    mean.data[i] = m;
    square.data[i] = v;
  }
  return { name: slot.name, value, mean, square };
}

/** AdamW over matrices that it updates in place. */
export class Adam {
  #step = 0;
  readonly #slots: Slot[];

  constructor(parameters: [string, Matrix][]) {
    this.#slots = parameters.map(([name, value]) => ({ name, value, mean: blank(value), square: blank(value) }));
  }

  /** Takes gradients in the order of the parameters, and returns their norm before clipping. */
  step(gradients: Matrix[], params: AdamParams): number {
    const norm = Math.sqrt(gradients.reduce((sum, { data }) => sum + dot(data, 0, data, 0, data.length), 0));
    const limit = params.grad_clip_norm;
    const clip = limit > 0 && norm > limit ? limit / norm : 1;
    // Every update is computed before any is applied, so that a refused step changes nothing.
    const updates = this.#slots.map(
      (slot, i) => [slot, advance(slot, gradients[i] as Matrix, clip, this.#step + 1, params)] as const,
    );
    for (const [slot, next] of updates) {
      for (const part of ["value", "mean", "square"] as const) slot[part].data.set(next[part].data);
    }
    this.#step++;
    return norm;
  }

  save(): OptimizerState {
    const entries = this.#moments().map(([name, matrix]) => [name, toTensor(matrix)]);
    return { step: this.#step, tensors: Object.fromEntries(entries) };
  }

  load({ step, tensors }: OptimizerState): void {
    checkInteger("The optimizer's step", step, 0, Number.MAX_SAFE_INTEGER);
    for (const [name, matrix] of this.#moments()) loadTensor(tensors, name, matrix);
    this.#step = step;
  }

  #moments(): [string, Matrix][] {
    return this.#slots.flatMap(({ name, mean, square }): [string, Matrix][] => [
      [`${name}.exp_avg`, mean],
      [`${name}.exp_avg_sq`, square],
    ]);
  }
}
