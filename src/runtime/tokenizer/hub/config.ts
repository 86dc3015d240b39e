// A model's config.json, which says what its architecture is.
import { join, resolve } from "node:path";
import { holdProcess } from "../../core/async.js";
import { invalid, reword, TinkerError } from "../../core/errors.js";
import { parseJsonObject } from "../../core/json.js";
import { fileParser } from "../../core/text.js";
import { CACHE_HINT, snapshotOf } from "./cache.js";
import { isRepositoryId, readSettings } from "./client.js";

const FILE = "config.json";
const parseFile = fileParser({ unreadable: "file", damaged: "validation" });

export interface ModelConfig {
  /** The Hub id, or the folder as an absolute path. */
  name: string;
  config: Record<string, unknown>;
}

/** Reads the config in a folder. Resolves with undefined if there is none. */
export async function readModelConfig(folder: string): Promise<ModelConfig | undefined> {
  const config = await parseFile(join(folder, FILE), `Download the model's ${FILE} again.`, parseJsonObject);
  return config && { name: resolve(folder), config };
}

/** Fetches the config of a Hub repository, through the cache that Python uses. `param` names the model in errors. */
export async function fetchModelConfig(id: string, param: string, signal: AbortSignal): Promise<ModelConfig> {
  if (!isRepositoryId(id)) {
    throw invalid(`${id} is neither a folder with a ${FILE} nor a Hugging Face id.`, { param });
  }
  const wanted = { optional: [], oneOf: [FILE] };
  const folder = await holdProcess(() =>
    snapshotOf(id, "main", wanted, readSettings(process.env), { signal, report() {} }),
  ).catch((error: unknown) => {
    if (!(error instanceof TinkerError)) throw error;
    throw reword(error, `Could not get the ${FILE} of ${id}. ${error.problem}`, { code: "config", param });
  });
  return { name: id, config: (await parseFile(join(folder, FILE), CACHE_HINT, parseJsonObject)) ?? {} };
}
