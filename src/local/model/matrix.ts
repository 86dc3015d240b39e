import { check } from "./limits.js";

/** Draws uniformly from [0, 1). */
export type Random = () => number;

function scramble(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
}

/** A generator for each `stream` of a seed, so that one consumer's draws do not shift another's. */
export function createRandom(seed: number, stream: string): Random {
  let key = 0;
  // Hashing the digits keeps seeds apart that differ only above bit 32.
  for (const character of `${seed}/${stream}`) key = scramble(key + character.charCodeAt(0));
  let counter = 0;
  return () => scramble(key ^ scramble(++counter)) / 2 ** 32;
}

/** Row-major. */
export interface Matrix {
  rows: number;
  cols: number;
  data: Float64Array;
}

export const zeros = (rows: number, cols: number): Matrix => ({ rows, cols, data: new Float64Array(rows * cols) });

export const copy = ({ rows, cols, data }: Matrix): Matrix => ({ rows, cols, data: data.slice() });

/** A view of one row. */
export const row = ({ cols, data }: Matrix, index: number): Float64Array =>
  data.subarray(index * cols, (index + 1) * cols);

/** A view of the last `rows` rows. */
export const tail = (m: Matrix, rows: number): Matrix =>
  rows === m.rows ? m : { rows, cols: m.cols, data: m.data.subarray((m.rows - rows) * m.cols) };

export function randomMatrix(rows: number, cols: number, deviation: number, random: Random): Matrix {
  const data = Float64Array.from({ length: rows * cols }, () => (2 * random() - 1) * Math.sqrt(3) * deviation);
  return { rows, cols, data };
}

export function transpose({ rows, cols, data }: Matrix): Matrix {
  const out = zeros(cols, rows);
  for (let i = 0; i < rows; i++) {
    for (let j = 0; j < cols; j++) out.data[j * rows + i] = data[i * cols + j] as number;
  }
  return out;
}

export function dot(a: Float64Array, aAt: number, b: Float64Array, bAt: number, length: number): number {
  let sum = 0;
  for (let i = 0; i < length; i++) sum += (a[aAt + i] as number) * (b[bAt + i] as number);
  return sum;
}

/** `out += scale * x` over `length` elements. */
export function addScaled(
  out: Float64Array,
  outAt: number,
  scale: number,
  x: Float64Array,
  xAt: number,
  length: number,
): void {
  for (let i = 0; i < length; i++) (out[outAt + i] as number) += scale * (x[xAt + i] as number);
}

/**
 * `out += a · bᵀ`. Nearly all time is spent here, and 2 × 4 tiles reuse each load from registers. Tiles and edges
 * sum in the same order, so a row's result does not depend on the rows beside it.
 */
export function multiply(a: Matrix, b: Matrix, out: Matrix = zeros(a.rows, b.rows)): Matrix {
  const { rows: m, cols: depth, data: x } = a;
  const { rows: n, data: y } = b;
  const z = out.data;
  for (let i = 0; i < m; i += 2) {
    const paired = i + 1 < m;
    const upper = i * depth;
    const lower = paired ? upper + depth : upper;
    let j = 0;
    for (; j + 4 <= n; j += 4) {
      let u0 = 0;
      let u1 = 0;
      let u2 = 0;
      let u3 = 0;
      let l0 = 0;
      let l1 = 0;
      let l2 = 0;
      let l3 = 0;
      for (let k = 0, at = j * depth; k < depth; k++, at++) {
        const u = x[upper + k] as number;
        const l = x[lower + k] as number;
        const y0 = y[at] as number;
        const y1 = y[at + depth] as number;
        const y2 = y[at + 2 * depth] as number;
        const y3 = y[at + 3 * depth] as number;
        u0 += u * y0;
        u1 += u * y1;
        u2 += u * y2;
        u3 += u * y3;
        l0 += l * y0;
        l1 += l * y1;
        l2 += l * y2;
        l3 += l * y3;
      }
      addFour(z, i * n + j, u0, u1, u2, u3);
      if (paired) addFour(z, i * n + n + j, l0, l1, l2, l3);
    }
    for (; j < n; j++) {
      (z[i * n + j] as number) += dot(x, upper, y, j * depth, depth);
      if (paired) (z[i * n + n + j] as number) += dot(x, lower, y, j * depth, depth);
    }
  }
  return out;
}

function addFour(out: Float64Array, at: number, a: number, b: number, c: number, d: number): void {
  (out[at] as number) += a;
  (out[at + 1] as number) += b;
  (out[at + 2] as number) += c;
  (out[at + 3] as number) += d;
}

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
