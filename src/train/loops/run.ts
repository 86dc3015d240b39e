import { setMaxListeners } from "node:events";
import { type ChatFormat, createRenderer, type Renderer, type RendererOptions } from "../../chat/index.js";
import type { ForwardBackwardOutput, TrainingClient } from "../../index.js";
import { withSignals } from "../../runtime/async/abort.js";
import { messageOf } from "../../runtime/errors.js";
import { openRunDirectory, type RunDirectory } from "../run/directory.js";
import type { Values } from "../run/record.js";
import { Budget } from "./budget.js";
import { openTraining } from "./checkpoints.js";
import { type Resolved, runIdentity } from "./params.js";
import type { DatasetSize } from "./rows.js";
import { runSteps } from "./steps.js";
import type { Happening, TrainingResult } from "./types.js";

/** What a loop keeps in `run.json`, besides its settings and its checkpoint. */
export interface RunState {
  tokensSpent: number;
  /** When the checkpoint does, if it is a rolling one. */
  expires: string | undefined;
  /** Whether the checkpoint's step has its evaluation in the metrics. */
  evaluated: boolean;
  /** Set if the checkpoint is a lasting one. */
  ending: { steps: number; samplerPath: string; exhaustedBudget: number | undefined } | undefined;
  referencePath: string;
  /** The limit in force and what the data came to, when the run began. */
  rendered: { maxLength: number | undefined; tokens: number };
}

/** What a kind of training has to work with. */
export interface Run {
  params: Resolved;
  directory: RunDirectory<RunState>;
  training: TrainingClient;
  budget: Budget;
  /** Aborts when the caller's does, or a step has failed. */
  signal: AbortSignal;
  stop(reason: unknown): void;
  renderer(): Promise<Renderer>;
  /** Unknown until the data has been checked. */
  steps: number;
  emit(step: number, event: Happening): void;
}

/** A step that has been paid for and is ready to go. */
export interface Work {
  tokens: number;
  /** Makes the gradient call at once. Without it, the step has nothing to learn from and changes nothing. */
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

/** Starts or resumes a run. `settings` are those of its kind that may not change. */
export async function runLoop(
  params: Resolved,
  settings: object,
  signal: AbortSignal | undefined,
  setUp: (run: Run) => Promise<Recipe>,
): Promise<TrainingResult> {
  const directory = await openRunDirectory<RunState>(runIdentity(params, settings));
  return advance(params, directory, signal, setUp).finally(directory.close);
}

async function advance(
  params: Resolved,
  directory: RunDirectory<RunState>,
  signal: AbortSignal | undefined,
  setUp: (run: Run) => Promise<Recipe>,
): Promise<TrainingResult> {
  const { tokenBudget = Infinity } = params;
  const { ending, tokensSpent = 0 } = directory.state;
  if (ending && tokenBudget <= (ending.exhaustedBudget ?? Infinity)) return resultOf(directory);

  const stopping = new AbortController();
  await withSignals([signal, stopping.signal], async (stopped) => {
    // Every rollout of a step may listen.
    setMaxListeners(0, stopped);
    const training = await openTraining(params, directory, stopped);
    const budget = new Budget(tokenBudget, tokensSpent, (spent) => directory.update({ tokensSpent: spent }));
    const tell = guarded(params.onProgress);
    const { format, date, template, variables } = directory.settings as Values &
      RendererOptions & { format: ChatFormat };
    const run: Run = {
      params,
      directory,
      training,
      budget,
      signal: stopped,
      stop: (reason) => stopping.abort(reason),
      renderer: async () =>
        createRenderer(format, await training.getTokenizer({ signal }), { date, template, variables }),
      steps: 0,
      emit: (step, event) => tell({ ...event, step, steps: run.steps, tokensSpent: budget.spent }),
    };
    await runSteps(run, await setUp(run));
  });
  return resultOf(directory);
}

function resultOf({ checkpoint, state }: RunDirectory<RunState>): TrainingResult {
  const { steps, samplerPath, exhaustedBudget } = state.ending as NonNullable<RunState["ending"]>;
  const { step, path: statePath } = checkpoint as NonNullable<typeof checkpoint>;
  const status = exhaustedBudget === undefined ? "finished" : "out_of_budget";
  return { status, step, steps, tokensSpent: state.tokensSpent ?? 0, statePath, samplerPath };
}

/** A listener's fault is reported once, and is no reason to end a paid run. */
function guarded<Event>(listener: ((event: Event) => unknown) | undefined): (event: Event) => void {
  let warned = false;
  const call = async (event: Event): Promise<unknown> => listener?.(event);
  return (event) =>
    void call(event).catch((error: unknown) => {
      if (!warned) process.emitWarning(`onProgress threw, and the run goes on: ${messageOf(error)}`, "TinkerWarning");
      warned = true;
    });
}
