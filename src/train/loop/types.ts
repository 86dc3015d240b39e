import type { ChatFormat, Renderer, RendererOptions } from "../../chat/index.js";
import type {
  CustomLoss,
  Datum,
  ForwardBackwardOutput,
  LossName,
  Numbers,
  SamplingClient,
  Schemas,
  ServiceClient,
  Tokenizer,
} from "../../index.js";
import type { LengthLimit } from "../datums/length.js";
import type { DatasetSize } from "../datums/measure.js";
import type { BestCheckpoint, MetricsEntry, PermanentCheckpoint, SavedEpisode, TrainingWarning } from "../run/read.js";
import type { Schedule } from "../schedule.js";
import type { PriceSource } from "./prices.js";

/** What every loop takes. */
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
  /** The peak of the schedule. Defaults to 1e-4 in supervised training, and 1e-5 in the other loops. */
  learning_rate?: number | undefined;
  /** Adam's other settings, such as `grad_clip_norm`. */
  adam?: Omit<Schemas["AdamParams"], "learning_rate"> | undefined;
  /** An optimizer and the settings of its steps, such as `{ type: "dimuon" }`, in place of `adam`. */
  optimizer?: (Schemas["OptimizerParams"] & { learning_rate?: never }) | undefined;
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
  /**
   * The renderer's settings. They default to those that `from` was trained with, or else to the model's format. `date`
   * defaults to the day on which the run began.
   */
  chat?: (RendererOptions & { format?: ChatFormat | undefined }) | undefined;
  /** A tokenizer, or its directory or name for `loadTokenizer`, in place of the base model's. */
  tokenizer?: Tokenizer | string | undefined;
  /** A renderer of your own, in place of `chat`. */
  renderer?: Renderer | undefined;
  /** The steps between evaluations, besides those before the first step and after the last. Defaults to 20. */
  evalEvery?: number | undefined;
  /** Run at each evaluation. Their metrics are logged as `name/metric`. */
  evaluators?: Readonly<Record<string, Evaluator>> | undefined;
  /** The steps between rolling checkpoints. Defaults to 20. */
  checkpointEvery?: number | undefined;
  /** How long a rolling checkpoint lasts. Defaults to 604,800, a week. */
  checkpointTtlSeconds?: number | undefined;
  /** The steps between permanent checkpoints, which are listed in the result's `checkpoints`. */
  saveEvery?: number | undefined;
  /** Keeps a permanent checkpoint of the evaluation with the lowest or highest `metric`, as the result's `best`. */
  keepBest?: Pick<BestCheckpoint, "metric" | "mode"> | undefined;
  /** The most tokens that the run may put through any model, over all its resumes. It stops before it would use more. */
  tokenBudget?: number | undefined;
  /** The same in dollars. It needs prices. */
  costBudget?: number | undefined;
  /** Dollars for a million tokens of each kind, or a JSON file of prices. On the hosted service, a budget fetches them. */
  prices?: PriceSource | undefined;
  /** Experiment trackers, such as `tensorboard(directory)`. */
  loggers?: readonly TrainingLogger[] | undefined;
  /** Called for each step, evaluation, checkpoint and warning. If it throws, the run continues. */
  onProgress?: ((event: TrainingEvent) => unknown) | undefined;
}

/** Metrics by name. */
export type Metrics = Record<string, number>;

/** What an evaluator has to work with. */
export interface EvaluatorContext {
  /** The weights after `step`, with the run's renderer. Its calls count against the budget, and end with the evaluation. */
  sampler: SamplingClient;
  /** The number of steps done. */
  step: number;
  /** Aborts when the run stops. */
  signal: AbortSignal;
}

/** Measures a model during a run. If it throws, the run saves and stops. */
export type Evaluator = (context: EvaluatorContext) => Metrics | Promise<Metrics>;

/** Fixed weights to compare with: a base model, or a `saveWeightsForSampler` path. */
export type ReferenceModel = { base_model: string } | { model_path: string };

/** What a recipe is set up with. */
export interface RecipeContext {
  /** Aborts when the run stops. */
  signal: AbortSignal;
  /** The run's tokenizer. */
  tokenizer(): Promise<Tokenizer>;
  /** The run's renderer. */
  renderer(): Promise<Renderer>;
  /** A sampler on fixed weights, by default those that the run began with. Its calls count against the budget. */
  reference(model?: ReferenceModel): Promise<SamplingClient>;
}

/** What one step or evaluation of a recipe has to work with. */
export interface StepContext {
  /** The step that is being prepared, counted from 1, or in an evaluation the number of steps done. */
  step: number;
  /** Aborts when the run stops, or the recipe has returned. */
  signal: AbortSignal;
  /** How many of the steps before this one the sampler's weights lack. It is 0 without `stepsAhead`. */
  staleness: number;
  /** A sampler on the current weights, with the run's renderer. Its calls count against the budget. */
  sampler(): Promise<SamplingClient>;
}

/** The data and the loss of one step. */
export type PreparedStep = {
  /** Without any, the step makes no update. Tokens and loss inputs are lists or typed arrays. */
  data: readonly (Omit<Datum, "loss_fn_inputs"> & {
    loss_fn_inputs: Record<string, Numbers> & { target_tokens: Numbers };
  })[];
  /** Metrics to log. A `loss` among them replaces the mean loss of the trained tokens. */
  metrics?: Metrics | ((result: ForwardBackwardOutput | undefined) => Metrics) | undefined;
} & (
  | {
      loss_fn: LossName;
      loss_fn_config?: Readonly<Record<string, number | string | undefined>> | undefined;
      loss?: undefined;
    }
  | { loss: CustomLoss; loss_fn?: undefined }
);

/** A kind of training. */
export interface Recipe {
  /** How many items the batches are drawn from. */
  length: number;
  /** Turns the items at these indices into a step. For a resume to be exact, it may depend on nothing that changes. */
  prepare(indices: number[], context: StepContext): PreparedStep | Promise<PreparedStep>;
  /** Gives the metrics of an evaluation. */
  evaluate?: ((context: StepContext) => Metrics | Promise<Metrics>) | undefined;
}

/** Receives a run's metrics, for an experiment tracker. One that is slow or throws never stops the run. */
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

/** The metrics of one step, as in `metrics.jsonl`. Each loop adds its own. */
export interface StepMetrics {
  /** The mean for each trained token, or in DPO for each pair, before the step's update. */
  loss: number;
  /** The length of the step's datums. */
  tokens: number;
  /** The schedule's rate at this step. */
  learning_rate: number;
  [name: string]: number;
}

/** How long a step took. It is kept apart from the metrics, which are the same in a resumed run. */
export interface StepTiming {
  /** From when the server could begin the step until its result. */
  training_seconds: number;
  /** From when the step's sampler was ready until its data was. Only for steps that sample. */
  sampling_seconds?: number;
}

/** What a loop reports. Releases may add types. */
export type LoopEvent =
  /**
   * The data is checked and the model is ready. `step` is above 0 in a resumed run. Supervised training and DPO give
   * the size of one epoch as `dataset`, and as `totalTokens` what the whole run uses, without its `evaluators`.
   */
  | { type: "start"; dataset?: DatasetSize | undefined; totalTokens?: number | undefined }
  /** A step has succeeded, and is in `metrics.jsonl`. */
  | { type: "step"; metrics: StepMetrics; timing: StepTiming }
  /** The metrics of the held-out data and the evaluators. */
  | { type: "eval"; metrics: Metrics }
  /** The run would now resume from `path`. */
  | { type: "checkpoint"; path: string }
  /** In RL, an episode and the rest of its group have been scored, or it has failed. */
  | { type: "episode"; episode: SavedEpisode }
  /** In RL, an episode of `problem` has failed. */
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
  /** The dollars so far, if the prices are known. */
  cost?: number;
};

/** How a run ended. None of its checkpoints expires. */
export interface TrainingResult extends PermanentCheckpoint {
  /** `out_of_budget` if `tokenBudget` or `costBudget` stopped it. Run again with a higher one, it continues. */
  status: "finished" | "out_of_budget";
  /** The steps of the whole run. */
  steps: number;
  /** What counts against `tokenBudget`. */
  tokensSpent: number;
  /** The dollars spent, if the prices are known. */
  cost?: number;
  /** Those of `saveEvery`. */
  checkpoints: PermanentCheckpoint[];
  /** That of `keepBest`. */
  best?: BestCheckpoint;
  /** The warnings of the whole run, including those from before it was resumed. */
  warnings: TrainingWarning[];
}
