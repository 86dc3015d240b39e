import type { ChatFormat, RendererOptions } from "../../chat/index.js";
import type { Schemas, ServiceClient, Tokenizer } from "../../index.js";
import type { LengthLimit } from "../datums/length.js";
import type { DatasetSize } from "../datums/rows.js";
import type { MetricsEntry, TrainingWarning } from "../run/read.js";
import type { Schedule } from "../schedule.js";

/** What all three loops take. */
export interface LoopParams extends LengthLimit, Omit<Schedule, "learning_rate"> {
  /** It stays open afterwards. */
  service: ServiceClient;
  /** The model to train. With `from`, it must be that checkpoint's. */
  base_model: string;
  /** Where the run is recorded. A run that is already there is resumed. */
  directory: string;
  /** The adapter's `rank` (32 by default) and its other settings. */
  lora?: { [Key in keyof Schemas["LoraConfig"]]?: Schemas["LoraConfig"][Key] | undefined } | undefined;
  /** A `saveState` path whose weights the run starts from, in place of a new adapter. */
  from?: string | undefined;
  /** The peak of the schedule. Defaults to 1e-4 in supervised training, and 1e-5 in DPO and RL. */
  learning_rate?: number | undefined;
  /** Adam's other settings, such as `grad_clip_norm`. */
  adam?: Omit<Schemas["AdamParams"], "learning_rate"> | undefined;
  /** The rows, pairs or problems in a step. Defaults to 32. */
  batchSize?: number | undefined;
  /** The passes over the data. Defaults to 1. */
  epochs?: number | undefined;
  /** The number of steps, in place of `epochs`. The data repeats as needed. */
  steps?: number | undefined;
  /** Fixes the order of the data and the adapter's first weights. Defaults to 0. */
  seed?: number | undefined;
  /** False keeps the data in its own order. */
  shuffle?: boolean | undefined;
  /** The renderer's settings. `format` defaults to the model's, and `date` to the day on which the run began. */
  chat?: (RendererOptions & { format?: ChatFormat | undefined }) | undefined;
  /** A tokenizer, or its directory or name for `loadTokenizer`, in place of the base model's. */
  tokenizer?: Tokenizer | string | undefined;
  /** The steps between evaluations, besides those before the first step and after the last. Defaults to 20. */
  evalEvery?: number | undefined;
  /** The steps between rolling checkpoints. Defaults to 20. */
  checkpointEvery?: number | undefined;
  /** How long a rolling checkpoint lasts. Defaults to 604,800, a week. */
  checkpointTtlSeconds?: number | undefined;
  /** The most tokens that the run may put through any model, over all its resumes. It stops before it would use more. */
  tokenBudget?: number | undefined;
  /** Called for each step, evaluation, checkpoint and warning. If it throws, the run continues. */
  onProgress?: ((event: TrainingEvent) => unknown) | undefined;
}

/** The figures of one step, as in `metrics.jsonl`. Each loop adds its own. */
export interface StepMetrics {
  /** The mean for each trained token, or in DPO for each pair, before the step's update. */
  loss: number;
  /** The length of the step's datums. */
  tokens: number;
  /** The schedule's rate at this step. */
  learning_rate: number;
  [name: string]: number;
}

/** Receives a run's figures, for an experiment tracker. One that is slow or throws never stops the run. */
export interface TrainingLogger {
  /**
   * Called before the first entry, and again whenever the run goes back to a checkpoint. Entries that were logged for
   * steps after `step` are void, and those steps will be logged again.
   */
  start?(run: { directory: string; settings: Readonly<Record<string, unknown>>; step: number; steps: number }): unknown;
  /** Called for each step and evaluation, in order, and not before the call before it has settled. */
  log(entry: MetricsEntry): unknown;
  /** Called last. The loop waits up to 10 s for its loggers. */
  close?(status: "finished" | "stopped" | "failed"): unknown;
}

/** What a loop reports. Releases may add types. */
export type LoopEvent =
  /** The data is checked and the model is ready. `step` is above 0 in a resumed run. RL has no `dataset`. */
  | { type: "start"; dataset?: DatasetSize | undefined }
  /** A step has succeeded, and is in `metrics.jsonl`. */
  | { type: "step"; metrics: StepMetrics }
  /** The figures of the held-out data: `loss`, in DPO also `margin` and `accuracy`, and in RL `reward` and `kl`. */
  | { type: "eval"; metrics: Record<string, number> }
  /** The run would now resume from `path`. */
  | { type: "checkpoint"; path: string }
  /** In RL, an episode of `problem` is left out. */
  | { type: "episode_failed"; error: unknown; problem: unknown }
  /** The same as an entry of the result's `warnings`. */
  | ({ type: "warning" } & TrainingWarning);

/** What `onProgress` is called with. */
export type TrainingEvent = LoopEvent & {
  /** The step that it is about, counted from 1. 0 is before the first. */
  step: number;
  /** The steps of the whole run. */
  steps: number;
  /** What counts against `tokenBudget` so far. */
  tokensSpent: number;
};

/** How a run ended. Both checkpoints have no expiry. */
export interface TrainingResult {
  /** `out_of_budget` if `tokenBudget` stopped it. Run again with a higher one, it goes on. */
  status: "finished" | "out_of_budget";
  /** The steps done. */
  step: number;
  /** The steps of the whole run. */
  steps: number;
  /** What counts against `tokenBudget`. */
  tokensSpent: number;
  /** The weights and the optimizer, for `from` or `createTrainingClientFromState`. */
  statePath: string;
  /** The weights, for `createSamplingClient({ model_path })`. */
  samplerPath: string;
  /** The warnings of the whole run, including those from before it was resumed. */
  warnings: TrainingWarning[];
}
