import { addScaled, copy, dot, type Matrix, multiply, transpose, zeros } from "./matrix.js";

const inverseRms = ({ cols, data }: Matrix, at: number): number =>
  1 / Math.sqrt(dot(data, at, data, at, cols) / cols + 1e-6);

/** RMSNorm of each row, with no gain. */
export function normalize(x: Matrix): Matrix {
  const out = zeros(x.rows, x.cols);
  for (let at = 0; at < x.data.length; at += x.cols) addScaled(out.data, at, inverseRms(x, at), x.data, at, x.cols);
  return out;
}

/** Adds to `dx`. */
export function normalizeBackward(x: Matrix, dy: Matrix, dx: Matrix): void {
  const { cols, data } = x;
  for (let at = 0; at < data.length; at += cols) {
    const along = dot(dy.data, at, data, at, cols) / cols;
    const scale = inverseRms(x, at);
    addScaled(dx.data, at, scale, dy.data, at, cols);
    addScaled(dx.data, at, -along * scale * scale * scale, data, at, cols);
  }
}

/** Zeroes `values` wherever `by` is not positive: ReLU when they are the same matrix, and its gradient otherwise. */
export function gate(values: Matrix, by: Matrix = values): Matrix {
  const { data } = values;
  // Multiplying avoids a branch that would be mispredicted half of the time.
  for (let i = 0; i < data.length; i++) (data[i] as number) *= Number((by.data[i] as number) > 0);
  return values;
}

/** `skip + x · weightᵀ`. */
export const residual = (skip: Matrix, x: Matrix, weight: Matrix): Matrix => multiply(x, weight, copy(skip));

export function isZero(data: Float64Array, at: number, length: number): boolean {
  for (let i = at; i < at + length; i++) if (data[i] !== 0) return false;
  return true;
}

/** The rows where `dy` has a gradient. In the last layer that leaves out the whole prompt. */
function activeRows(dy: Matrix): number[] {
  const rows: number[] = [];
  for (let i = 0; i < dy.rows; i++) if (!isZero(dy.data, i * dy.cols, dy.cols)) rows.push(i);
  return rows;
}

function gather(m: Matrix, rows: number[]): Matrix {
  if (rows.length === m.rows) return m;
  const out = zeros(rows.length, m.cols);
  for (const [to, from] of rows.entries()) addScaled(out.data, to * m.cols, 1, m.data, from * m.cols, m.cols);
  return out;
}

/** For `y = x · weightᵀ`, adds to `dWeight` and `dx` where they are wanted. */
export function linearBackward(x: Matrix, weight: Matrix, dy: Matrix, dWeight?: Matrix, dx?: Matrix): void {
  const rows = activeRows(dy);
  const active = gather(dy, rows);
  if (dWeight) multiply(transpose(active), transpose(gather(x, rows)), dWeight);
  if (!dx) return;
  const { cols, data } = multiply(active, transpose(weight));
  for (const [from, to] of rows.entries()) addScaled(dx.data, to * cols, 1, data, from * cols, cols);
}

/** Replaces each row of logits with its logprobs. */
export function logSoftmax(logits: Matrix): Matrix {
  const { cols, data } = logits;
  for (let at = 0; at < data.length; at += cols) {
    let max = -Infinity;
    let sum = 0;
    for (let i = at; i < at + cols; i++) if ((data[i] as number) > max) max = data[i] as number;
    for (let i = at; i < at + cols; i++) sum += Math.exp((data[i] as number) - max);
    const logSum = Math.log(sum);
    for (let i = at; i < at + cols; i++) data[i] = (data[i] as number) - max - logSum;
  }
  return logits;
}
