import { existsSync } from "node:fs";
import { join } from "node:path";
import { reword, TinkerError } from "../runtime/core/errors.js";
import { loadTokenizer, TINY_MODEL, type Tokenizer, tokenizerFor } from "../runtime/tokenizer/index.js";
import type { Context } from "./context.js";

const TOKENIZER_FILES = ["tokenizer.json", "tiktoken.model"];

/** Whether a name is written as a path, or names a folder here that holds a tokenizer. */
const isFolder = (name: string): boolean =>
  /^([./\\~]|[a-z]:[/\\])/i.test(name) ||
  (name !== TINY_MODEL && TOKENIZER_FILES.some((file) => existsSync(join(name, file))));

/** A server can choose the model's name, and Windows would connect to the host in such a path. */
const isNetworkPath = (name: string): boolean => /^[/\\]{2}/.test(name);

/**
 * Loads the tokenizer in `--tokenizer`, or else that of a model which is served from a folder. Resolves with undefined
 * for any other model, whose tokenizer the clients find themselves.
 */
export async function localTokenizer(
  context: Context,
  { model, tokenizer }: { model: string; tokenizer?: string | undefined },
): Promise<Tokenizer | undefined> {
  const options = { signal: context.io.signal, onProgress: context.progress.transfer };
  if (tokenizer !== undefined) {
    return (isFolder(tokenizer) || existsSync(tokenizer) ? loadTokenizer : tokenizerFor)(tokenizer, options);
  }
  if (isNetworkPath(model) || !isFolder(model)) return undefined;
  return loadTokenizer(model, options).catch(suggestTokenizerFlag);
}

/** Throws the error again, and names `--tokenizer` if the model's own tokenizer could not be loaded. */
export function suggestTokenizerFlag(error: unknown): never {
  if (!(error instanceof TinkerError) || error.code !== "tokenizer") throw error;
  const advice = "Use --tokenizer to name a folder with the model's tokenizer, or a model that has the same one.";
  throw reword(error, error.problem, { hint: error.hint ? `${error.hint} ${advice}` : advice });
}
