import { abortable } from "../core/abort.js";
import { holdProcess } from "../core/async.js";
import { assertValid, captureOptions, FUNCTION, optionsSchema, TEXT } from "../core/validation.js";
import { type ResolveTokenizerOptions, resolveTokenizerId } from "./resolve.js";
import type { LoadTokenizerOptions, Tokenizer } from "./types.js";

export { type ResolveTokenizerOptions, resolveTokenizerId, TINY_MODEL } from "./resolve.js";
export type { DecodeOptions, EncodeOptions, LoadTokenizerOptions, Tokenizer } from "./types.js";

/**
 * Loads a tokenizer from a directory or, if there is none of that name, from the Hugging Face Hub through the cache
 * that Python uses. Each thread loads a tokenizer once, and later calls return the same object.
 */
export async function loadTokenizer(idOrDirectory: string, options: LoadTokenizerOptions = {}): Promise<Tokenizer> {
  assertValid(TEXT, idOrDirectory, "idOrDirectory");
  return lazily("loadIdOrDirectory", idOrDirectory, options);
}

/** The tokenizer of a Tinker model. The name may come from a server, so it is never taken for a local directory. */
export async function tokenizerFor(
  model: string,
  { info, ...options }: LoadTokenizerOptions & ResolveTokenizerOptions = {},
): Promise<Tokenizer> {
  const { id, revision } = await resolveTokenizerId(model, { info, signal: options.signal });
  return lazily("loadId", id, { ...options, revision: options.revision ?? revision });
}

function lazily(
  entry: "loadId" | "loadIdOrDirectory",
  name: string,
  options: LoadTokenizerOptions,
): Promise<Tokenizer> {
  captureOptions(options, optionsSchema({ onProgress: FUNCTION, revision: TEXT }));
  const load = async (): Promise<Tokenizer> => (await import("./load.js"))[entry](name, options);
  return holdProcess(() => abortable(load(), options.signal));
}
