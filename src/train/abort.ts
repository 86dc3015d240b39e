import { invalid } from "../runtime/errors.js";
import { assertValid } from "../runtime/schema.js";
import { fields, type Schema } from "./check.js";

/** The last argument of whatever can be aborted. */
export interface AbortOptions {
  /** Makes the call reject with the signal's reason. A loop first finishes the steps that it has sent, and saves. */
  signal?: AbortSignal | undefined;
}

/** Checks a last argument, which may have `others` beside the signal. Throws the reason if that has already aborted. */
export function signalOf(options: AbortOptions, others: Record<string, Schema> = {}): AbortSignal | undefined {
  if (options instanceof AbortSignal) throw invalid("A signal goes inside the options: { signal }.");
  assertValid(fields({ ...others, signal: {} }), options, "options");
  const { signal } = options;
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw invalid("signal has to be an AbortSignal.");
  signal?.throwIfAborted();
  return signal;
}
