import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { invalid, messageOf, reword, TinkerError } from "../errors.js";
import { readTokenizer } from "./directory.js";
import { failure } from "./failure.js";
import { TINY_MODEL } from "./resolve.js";
import { shared } from "./shared.js";
import { tinyTokenizer } from "./tiny.js";
import type { LoadTokenizerOptions, Tokenizer } from "./types.js";

/** Loads the built-in tokenizer or one from the Hub, whatever directories exist. */
export async function loadId(id: string, options: LoadTokenizerOptions): Promise<Tokenizer> {
  if (id === TINY_MODEL) return shared(id, options, async () => tinyTokenizer());
  throw failure(`Could not load the tokenizer ${id}. There is no such directory.`);
}

/** As in Python, a directory wins over a Hub repository of the same name. */
export async function loadIdOrDirectory(name: string, options: LoadTokenizerOptions): Promise<Tokenizer> {
  const directory = resolve(name);
  const found = name === TINY_MODEL ? undefined : await stat(directory).catch(() => undefined);
  if (!found?.isDirectory()) return loadId(name, options);
  if (options.revision) throw invalid(`${name} is a directory, which has no revisions. Leave out options.revision.`);
  return shared(directory, options, () => naming(name, readTokenizer(directory, "Download or copy it again.")));
}

async function naming(name: string, load: Promise<Tokenizer>): Promise<Tokenizer> {
  try {
    return await load;
  } catch (cause) {
    const message = `Could not load the tokenizer ${name}. ${messageOf(cause)}`;
    throw cause instanceof TinkerError ? reword(cause, message) : failure(message, { category: "unknown", cause });
  }
}
