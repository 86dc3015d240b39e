import type { ChatFormat } from "../../chat/index.js";
import { reword, TinkerError } from "../../runtime/errors.js";

export type Kind = "sft" | "dpo";

export interface RowOptions {
  model: string;
  chatFormat?: ChatFormat;
  maxTokens?: number;
  overlong: "error" | "skip" | "truncate";
  skipBadRows?: boolean;
  trainOn?: "all" | "last";
}

export interface CheckOptions extends RowOptions {
  example?: number;
}

export interface TrainOptions extends Omit<RowOptions, "model"> {
  model?: string;
  data: string;
  out: string;
  local?: boolean;
  saveEvery?: number;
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
  evalData?: string;
  holdout?: number;
  evalEvery?: number;
  beta?: number;
}

const FLAGS: Record<string, string> = {
  base_model: "--model",
  learning_rate: "--learning-rate",
  batchSize: "--batch-size",
  warmupSteps: "--warmup-steps",
  maxLength: "--max-tokens",
  tokenBudget: "--token-budget",
  trainOn: "--train-on",
  "lora.rank": "--rank",
  "lora.seed": "the adapter's seed",
  "data.rows": "the number of rows",
  "data.fingerprint": "the hash of the rows",
  "evalData.rows": "the number of held-out rows",
  "evalData.fingerprint": "the hash of the held-out rows",
};

/** Throws the error again, with the library's names for settings replaced by what the user typed. */
export function inFlagNames(error: unknown): never {
  if (!(error instanceof TinkerError)) throw error;
  const message = error.message
    .replace(/(?<=^| )[a-z][\w.]*\w(?=[ ,]|\.( |$))/g, (word) => (Object.hasOwn(FLAGS, word) && FLAGS[word]) || word)
    .replace(/(?<=because |; )(epochs|steps|seed|schedule|beta|overlong|from)(?= was )/g, "--$1")
    .replace(/(?<=because |; )format(?= was )/, "--chat-format")
    .replace('set overlong to "skip" or "truncate"', "add --overlong skip or --overlong truncate");
  throw reword(error, message);
}
