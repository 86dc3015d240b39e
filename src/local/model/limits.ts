/** Ids 0 to 255 are bytes, and the rest are the markers of ChatML. */
export const VOCAB_SIZE = 265;
export const CONTEXT_LENGTH = 4096;
export const MAX_RANK = 128;
export const MAX_SAMPLES = 1024;
/** Caps the tokens and top-k entries that one sampling call may generate, since all are held in memory. */
export const MAX_SAMPLED_ENTRIES = 2 ** 21;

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
