// The parsed flags of `tinkex train` and `tinkex data check`.
import type { ChatSettings } from "../../chat/settings.js";
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import type { LoopParams, PolicyLoss } from "../../train/index.js";
import type { ChatOptions, DataOptions, EpisodeOptions } from "../flags.js";
import type { Local } from "../models.js";

export type Kind = "sft" | "dpo" | "rl";

/** The tiny model knows no language, so it needs large steps, and many of them even from a handful of rows. */
export const TINY_DEFAULTS = {
  sft: { rate: undefined, steps: 100, batchSize: 8 },
  dpo: { rate: 1e-3, steps: 40, batchSize: 8 },
  rl: { rate: 1e-2, steps: 20, batchSize: 1 },
};

/** What lets a small real model learn in minutes on the local engine. docs/local.md has the measurements. */
export const CPU_DEFAULTS = {
  sft: { rate: 1e-3, batchSize: 4, maxSteps: 160 },
  dpo: { rate: 5e-5, batchSize: 4, maxSteps: 20 },
  rl: { rate: 2e-4, batchSize: 4, maxSteps: 30 },
  rank: 8,
  /** The engine samples 16 replies at once. */
  episodes: { maxTokens: 128, concurrency: 16 },
};

/** Whether a local server runs this model on the engine. */
export const isOnEngine = (model: string | undefined): boolean => model !== TINY_MODEL;

export interface RowOptions extends ChatOptions, DataOptions {
  model: string;
  maxLength?: number;
  overlong: "error" | "skip" | "truncate";
  markup?: "convert" | "text";
  trainOn?: "all" | "last";
}

export interface CheckOptions extends RowOptions {
  example?: number;
}

/** The flags of all three loops. Each command has only some of the optional ones. */
export interface TrainOptions extends Omit<RowOptions, "model">, EpisodeOptions {
  model?: string;
  data: string[];
  out?: string;
  local?: boolean;
  dryRun?: boolean;
  tokenBudget?: number;
  costBudget?: number;
  prices?: string;
  checkpointEvery?: number;
  saveEvery?: number;
  keepBest?: LoopParams["keepBest"];
  tensorboard?: string;
  mlflow?: string;
  mlflowExperiment?: string;
  evalData?: string[];
  holdout?: number;
  evalEvery?: number;
  epochs?: number;
  steps?: number;
  batchSize?: number;
  learningRate?: number;
  schedule: "linear" | "cosine" | "constant";
  warmupSteps?: number;
  optimizer: "adamw" | "dimuon";
  rank?: number;
  trainUnembed: boolean;
  seed?: number;
  from?: string;
  weighting?: "token" | "example";
  beta?: number;
  loss?: PolicyLoss;
  groupSize?: number;
  stepsAhead?: number;
  evalSamples?: number;
  assumePromptTokens?: number;
  assumeReplyTokens?: number;
  assumeTurns?: number;
}

/** The flags once the model is known. Only a dry run may lack `out`. */
export type RunOptions = TrainOptions & {
  model: string;
  /** With `local`, the checkpoint of another local run that this one starts from. */
  include?: Local["include"];
  /** The chat settings of the run that `from` is a checkpoint of. */
  fromChat?: ChatSettings | undefined;
};
