import { VOCAB_SIZE } from "./limits.js";

/** Input that the model refuses. The message is meant for the user, and nothing has changed when it is thrown. */
export class ModelError extends Error {
  override readonly name = "ModelError";
}

export function check(ok: boolean, message: string): asserts ok {
  if (!ok) throw new ModelError(message);
}

export function checkInteger(field: string, value: number, min: number, max: number): void {
  const ok = Number.isInteger(value) && value >= min && value <= max;
  check(ok, `${field} must be an integer from ${min} to ${max}, not ${value}.`);
}

export function checkNonNegative(field: string, value: number): void {
  check(Number.isFinite(value) && value >= 0, `${field} must be a finite number of at least 0, not ${value}.`);
}

export function checkTokens(field: string, tokens: ArrayLike<number>, min = 0): void {
  const index = Array.from(tokens).findIndex((id) => !(Number.isInteger(id) && id >= min && id < VOCAB_SIZE));
  check(
    index < 0,
    `${field}[${index}] is ${tokens[index]}, outside the vocabulary (ids 0 to ${VOCAB_SIZE - 1}). ` +
      "Encode text with this model's own tokenizer.",
  );
}

/** Results leave as float32, and the bound keeps squares and products finite in the float64 arithmetic. */
export const fitsFloat32 = (value: number): boolean => Number.isFinite(Math.fround(value));
