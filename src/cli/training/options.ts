import type { ChatFormat } from "../../chat/index.js";
import { reword, TinkerError } from "../../runtime/core/errors.js";
import { type Change, describeChanges } from "../../train/run/record.js";

export type Kind = "sft" | "dpo";

export interface RowOptions {
  model: string;
  tokenizer?: string;
  chatFormat?: ChatFormat;
  maxLength?: number;
  overlong: "error" | "skip" | "truncate";
  skipBadRows?: boolean;
  column?: Record<string, string | null>;
  markup?: "convert" | "text";
  trainOn?: "all" | "last";
}

export interface CheckOptions extends RowOptions {
  example?: number;
}

export interface TrainOptions extends Omit<RowOptions, "model"> {
  model?: string;
  data: string[];
  out: string;
  local?: boolean;
  checkpointEvery?: number;
  tokenBudget?: number;
  epochs?: number;
  steps?: number;
  batchSize?: number;
  learningRate?: number;
  schedule: "linear" | "cosine" | "constant";
  warmupSteps?: number;
  rank?: number;
  seed?: number;
  from?: string;
  evalData?: string[];
  holdout?: number;
  evalEvery?: number;
  beta?: number;
}

/** The settings whose flag is not their own name in kebab case. */
const NAMES: Record<string, string> = {
  kind: "the kind of training",
  base_model: "--model",
  format: "--chat-format",
  "lora.rank": "--rank",
  "lora.seed": "the adapter's seed",
  "data.rows": "the number of rows",
  "data.fingerprint": "the hash of the rows",
  "evalData.rows": "the number of held-out rows",
  "evalData.fingerprint": "the hash of the held-out rows",
};

const flagOf = (name: string): string => NAMES[name] ?? `--${name.replace(/_|(?=[A-Z])/g, "-").toLowerCase()}`;

/** Throws the error again, with the library's names for settings replaced by flags. `directory` is that of the run. */
export function inFlagNames(error: unknown, directory = "this directory"): never {
  if (!(error instanceof TinkerError) || (error.code !== "validation" && error.code !== "config")) throw error;
  const { problem, param, reason, data } = error;
  if (reason === "settings_changed") {
    const changes = (data as Change[]).map((change) => ({ ...change, param: flagOf(change.param) }));
    throw reword(error, describeChanges(directory, changes));
  }
  // An error about one param has that param as its subject.
  if (param && problem.startsWith(`${param} `)) throw reword(error, flagOf(param) + problem.slice(param.length));
  throw reword(error, problem.replace(", or set overlong", ", or set --overlong"));
}
