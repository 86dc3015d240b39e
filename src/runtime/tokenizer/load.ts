import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { invalid, messageOf, reword, TinkerError } from "../core/errors.js";
import { readTokenizer } from "./directory.js";
import { failure } from "./failure.js";
import { CACHE_REMEDY } from "./hub/cache.js";
import { isRepositoryId, isRevision } from "./hub/names.js";
import { readSettings } from "./hub/settings.js";
import { snapshotOf } from "./hub/snapshot.js";
import { TINY_MODEL } from "./resolve.js";
import { shared } from "./shared.js";
import { tinyTokenizer } from "./tiny.js";
import type { LoadTokenizerOptions, Tokenizer } from "./types.js";

/** Loads the built-in tokenizer or one from the Hub, whatever directories exist. */
export async function loadId(id: string, options: LoadTokenizerOptions): Promise<Tokenizer> {
  if (id === TINY_MODEL) return shared(id, options, async () => tinyTokenizer());
  if (!isRepositoryId(id)) {
    throw failure(
      `Could not load the tokenizer ${JSON.stringify(id)}. It is not a Hugging Face id such as Qwen/Qwen3-8B. If its files are on this machine, pass their directory to loadTokenizer.`,
    );
  }
  const { revision = "main" } = options;
  if (!isRevision(revision))
    throw invalid(`The revision ${JSON.stringify(revision)} is not a branch, tag or commit hash.`);
  const settings = readSettings(process.env);
  return shared(JSON.stringify([id, revision, settings.endpoint, settings.cache]), options, (context) =>
    naming(
      id,
      snapshotOf(id, revision, settings, context).then((directory) => readTokenizer(directory, CACHE_REMEDY)),
    ),
  );
}

/** As in Python, a directory wins over a Hub repository of the same name. */
export async function loadIdOrDirectory(name: string, options: LoadTokenizerOptions): Promise<Tokenizer> {
  const directory = resolve(name);
  const absent = (cause: NodeJS.ErrnoException): undefined => {
    // A Hub id has to load even where the working directory cannot be read.
    if (isRepositoryId(name) || !/^E(ACCES|PERM|IO|LOOP)$/.test(cause.code ?? "")) return undefined;
    const problem = `Could not load the tokenizer ${name}. ${directory} cannot be read (${cause.code}).`;
    throw failure(problem, { hint: "Check the path and its permissions.", cause });
  };
  const found = name === TINY_MODEL ? undefined : await stat(directory).catch(absent);
  if (!found?.isDirectory()) {
    if (name === TINY_MODEL || (!found && isRepositoryId(name))) return loadId(name, options);
    const problem = found
      ? "It is a file. Pass the directory that holds it."
      : `There is no directory ${directory}, and it is not a Hugging Face id such as Qwen/Qwen3-8B.`;
    throw failure(`Could not load the tokenizer ${name}. ${problem}`);
  }
  if (options.revision) throw invalid(`${name} is a directory, which has no revisions. Leave out options.revision.`);
  return shared(directory, options, () => naming(name, readTokenizer(directory, "Download or copy it again.")));
}

async function naming(name: string, load: Promise<Tokenizer>): Promise<Tokenizer> {
  try {
    return await load;
  } catch (cause) {
    const prefix = `Could not load the tokenizer ${name}.`;
    throw cause instanceof TinkerError
      ? reword(cause, `${prefix} ${cause.problem}`)
      : failure(`${prefix} ${messageOf(cause)}`, { category: "unknown", cause });
  }
}
