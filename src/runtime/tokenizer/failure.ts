import { TinkerError, type TinkerErrorDetails } from "../core/errors.js";

/** A `tokenizer` error, which the user can put right unless the details say otherwise. */
export const failure = (message: string, details?: Partial<TinkerErrorDetails>): TinkerError =>
  new TinkerError(message, { code: "tokenizer", category: "user", ...details });
