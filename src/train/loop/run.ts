import { type ChatFormat, createRenderer, type Renderer, type RendererOptions } from "../../chat/index.js";
import { type ForwardBackwardOutput, loadTokenizer, type Tokenizer, type TrainingClient } from "../../index.js";
import type { DatasetSize } from "../datums/rows.js";
import type { RunDirectory } from "../run/directory.js";
import type { TrainingWarning } from "../run/read.js";
import type { TokenBudget } from "./budget.js";
import type { Resolved } from "./params.js";
import type { Progress } from "./progress.js";

/** What a loop keeps in `run.json`, besides its settings and its checkpoint. */
export interface RunState {
  tokensSpent: number;
  /** Expiry time of a rolling checkpoint. */
  expires: string | undefined;
  /** Whether the checkpoint's step has its evaluation in the metrics. */
  evaluated: boolean;
  /** How many steps up to the checkpoint made no update. */
  emptySteps: number | undefined;
  warnings: TrainingWarning[] | undefined;
  /** Set if the checkpoint is a permanent one. */
  ending: { steps: number; samplerPath: string; exhaustedBudget: number | undefined } | undefined;
  /** A training checkpoint of the weights that the run began with. */
  referenceStatePath: string;
  /** The same as sampler weights. It is only read, from runs that an earlier release began. */
  referencePath: string;
  /** The length limit and the data's token count when the run began. */
  rendered: { maxLength: number | undefined; tokens: number };
}

/** A run with its model loaded. If the server loses the model, the loop makes a new `Run` and a new recipe. */
export interface Run {
  params: Resolved;
  directory: RunDirectory<RunState>;
  budget: TokenBudget;
  progress: Progress;
  training: TrainingClient;
  /** Aborts when the caller's signal does, or a step has failed. */
  signal: AbortSignal;
  /** Other models that the recipe has loaded. The loop unloads them when it is done. */
  extraModels: TrainingClient[];
  /** A checkpoint that the server has saved and `run.json` does not name yet. */
  unrecorded?: { step: number; path: string; expires: string | undefined } | undefined;
}

/** A step that is ready to be sent. */
export interface Work {
  /** The length of its datums. */
  tokens: number;
  /** What sending it counts against the budget. */
  cost: number;
  /** Makes the gradient call at once. Without it, the step makes no update. */
  send: (() => Promise<ForwardBackwardOutput>) | undefined;
  metrics(result: ForwardBackwardOutput | undefined): { loss: number; [name: string]: number };
}

/** A kind of training. */
export interface Recipe {
  /** How many items the batches are drawn from. */
  length: number;
  dataset?: DatasetSize;
  prepare(indices: number[], step: number): Promise<Work>;
  evaluate: ((step: number) => Promise<Record<string, number>>) | undefined;
}

export function openTokenizer({ params: { tokenizer }, training, signal }: Run): Tokenizer | Promise<Tokenizer> {
  if (typeof tokenizer === "string") return loadTokenizer(tokenizer, { signal });
  return tokenizer ?? training.getTokenizer({ signal });
}

/** The renderer for the chat settings that the run began with. */
export async function openRenderer(run: Run): Promise<Renderer> {
  const { format, date, template, variables } = run.directory.settings as RendererOptions & { format?: ChatFormat };
  return createRenderer(format as ChatFormat, await openTokenizer(run), { date, template, variables });
}
