import { WIDTH } from "./base.js";
import { isZero } from "./layers.js";
import { CONTEXT_LENGTH } from "./limits.js";
import { addScaled, dot, type Matrix, zeros } from "./matrix.js";

/**
 * Position enters as a penalty per token of distance (ALiBi), so what is learned at one prompt length carries over to
 * another. A head stops looking where its penalty is already large, which leaves one head with quadratic cost.
 */
const HEADS = [
  { slope: 1 / 4, window: 16 },
  { slope: 1 / 16, window: 48 },
  { slope: 1 / 32, window: 96 },
  { slope: 1 / 128, window: CONTEXT_LENGTH },
];
const HEAD_WIDTH = WIDTH / HEADS.length;
const SCALE = 1 / Math.sqrt(HEAD_WIDTH);

/** Room for the keys and values of every position of one layer. */
export interface Memory {
  keys: Matrix;
  values: Matrix;
}

type Visitor = (at: number, firstAt: number, count: number, shares: Float64Array) => void;

/**
 * Computes the attention of each head of each query, the last query being at position `end - 1`. The visitor gets the
 * head's offset in the queries, its offset in the first key in view, and the share of each of the `count` keys.
 * Heads that are all zero in `onlyWhere` are skipped.
 */
function eachHead(queries: Matrix, keys: Matrix, end: number, visit: Visitor, onlyWhere?: Matrix): void {
  const shares = new Float64Array(end);
  for (const [head, { slope, window }] of HEADS.entries()) {
    for (let i = 0; i < queries.rows; i++) {
      const at = i * WIDTH + head * HEAD_WIDTH;
      if (onlyWhere && isZero(onlyWhere.data, at, HEAD_WIDTH)) continue;
      const seen = end - queries.rows + i + 1;
      const count = Math.min(seen, window);
      const firstAt = (seen - count) * WIDTH + head * HEAD_WIDTH;
      let max = -Infinity;
      for (let j = 0; j < count; j++) {
        const score = SCALE * dot(queries.data, at, keys.data, firstAt + j * WIDTH, HEAD_WIDTH) + slope * j;
        shares[j] = score;
        if (score > max) max = score;
      }
      let sum = 0;
      for (let j = 0; j < count; j++) {
        const share = Math.exp((shares[j] as number) - max);
        shares[j] = share;
        sum += share;
      }
      for (let j = 0; j < count; j++) (shares[j] as number) *= 1 / sum;
      visit(at, firstAt, count, shares);
    }
  }
}

/** Causal attention for the queries that lead up to position `end`. */
export function attend(queries: Matrix, { keys, values }: Memory, end: number): Matrix {
  const out = zeros(queries.rows, WIDTH);
  eachHead(queries, keys, end, (at, firstAt, count, shares) => {
    for (let j = 0; j < count; j++)
      addScaled(out.data, at, shares[j] as number, values.data, firstAt + j * WIDTH, HEAD_WIDTH);
  });
  return out;
}

/** Recomputes the shares, because keeping them would take memory quadratic in the length. */
export function attendBackward(
  queries: Matrix,
  { keys, values }: Memory,
  out: Matrix,
  dOut: Matrix,
): Record<"q" | "k" | "v", Matrix> {
  const [q, k, v] = [zeros(out.rows, WIDTH), zeros(out.rows, WIDTH), zeros(out.rows, WIDTH)];
  const visit: Visitor = (at, firstAt, count, shares) => {
    const mean = dot(dOut.data, at, out.data, at, HEAD_WIDTH);
    for (let j = 0; j < count; j++) {
      const keyAt = firstAt + j * WIDTH;
      const share = shares[j] as number;
      const dScore = SCALE * share * (dot(dOut.data, at, values.data, keyAt, HEAD_WIDTH) - mean);
      addScaled(q.data, at, dScore, keys.data, keyAt, HEAD_WIDTH);
      addScaled(k.data, keyAt, dScore, queries.data, at, HEAD_WIDTH);
      addScaled(v.data, keyAt, share, dOut.data, at, HEAD_WIDTH);
    }
  };
  eachHead(queries, keys, out.rows, visit, dOut);
  return { q, k, v };
}
