import { check } from "./checks.js";
import type { Matrix } from "./matrix.js";

/** Named 2-D tensors as plain data. */
export type Tensors = Record<string, { shape: number[]; data: Float32Array | Float64Array }>;

export const toTensor = ({ rows, cols, data }: Matrix): Tensors[string] => ({
  shape: [rows, cols],
  data: data.slice(),
});

/** Copies a saved tensor into `matrix`, refusing one that does not belong there. */
export function loadTensor(tensors: Tensors, name: string, matrix: Matrix): void {
  const tensor = tensors[name];
  const shape = `${matrix.rows}, ${matrix.cols}`;
  check(
    tensor !== undefined && tensor.shape.join(", ") === shape && tensor.data.length === matrix.data.length,
    `The snapshot has no tensor ${name} of shape [${shape}].`,
  );
  matrix.data.set(tensor.data);
  check(matrix.data.every(Number.isFinite), `The snapshot's tensor ${name} is not finite.`);
}
