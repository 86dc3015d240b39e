import type { ChatFormat } from "../../chat/index.js";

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
