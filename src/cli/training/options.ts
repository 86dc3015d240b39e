import type { ChatFormat } from "../../chat/index.js";
import { reword, TinkerError } from "../../runtime/core/errors.js";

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

/**
 * Where the library's messages name a setting: as their subject, in the differences that prevent a resume, and in the hint
 * for a long row. The rest may be a path or a server's words, and is left alone.
 */
const SETTING = /^[a-z]+[A-Z]\w+(?= is \d)|(?<=because |; )[\w.]+(?= was ("|\d|not set))|(?<=, or set )overlong/g;

/** Throws the error again, with the library's names for settings replaced by what the user typed. */
export function inFlagNames(error: unknown): never {
  const isOwn = error instanceof TinkerError && (error.code === "validation" || error.code === "config");
  throw isOwn ? reword(error, error.problem.replace(SETTING, flagOf)) : error;
}
