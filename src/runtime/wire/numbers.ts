import type { Numbers } from "../../generated/client.js";

// Each conversion returns a copy.

const isBigInts = (values: unknown): values is BigInt64Array | BigUint64Array =>
  values instanceof BigInt64Array || values instanceof BigUint64Array;

export const toNumbers = (values: Numbers): number[] =>
  Array.isArray(values) ? values.slice() : Array.from(values as ArrayLike<number | bigint>, Number);

export const toInt32 = (values: Numbers): Int32Array => new Int32Array(isBigInts(values) ? toNumbers(values) : values);

export const toFloat32 = (values: Numbers): Float32Array =>
  new Float32Array(isBigInts(values) ? toNumbers(values) : values);

export function toInt64(values: Numbers): BigInt64Array {
  if (isBigInts(values)) return new BigInt64Array(values);
  // Writing the two halves is some fifteen times as fast as going through BigInt.
  const halves = new Int32Array(values.length * 2);
  for (let i = 0; i < values.length; i++) {
    const value = values[i] as number;
    halves[2 * i] = value;
    if (value < 0 || value > 0x7fffffff) halves[2 * i + 1] = Math.floor(value / 2 ** 32);
  }
  return new BigInt64Array(halves.buffer);
}
