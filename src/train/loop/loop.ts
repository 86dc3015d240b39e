import { setMaxListeners } from "node:events";
import type { TrainingClient } from "../../index.js";
import { withSignals } from "../../runtime/core/abort.js";
import { holdProcess } from "../../runtime/core/async.js";
import { withTimeout } from "../../runtime/core/clock.js";
import { invalid, reword, TinkerError } from "../../runtime/core/errors.js";
import { batchOrder } from "../batches.js";
import { openRunDirectory } from "../run/directory.js";
import { learningRateAt } from "../schedule.js";
import { TokenBudget } from "./budget.js";
import { commit, openTraining, type Position, saveFinal, saveInterrupted, saveRolling } from "./checkpoints.js";
import { type Resolved, runIdentity } from "./params.js";
import { Progress } from "./progress.js";
import type { Recipe, Run, RunState, Work } from "./run.js";
import type { TrainingResult } from "./types.js";

/** How often a lost model is loaded again without the run reaching a new checkpoint. */
const MAX_RECOVERIES = 3;
/** After a failure the server may be waiting for a lost request, and would never get to the save. */
const RESCUE_TIMEOUT_MS = 600_000;
const UNLOAD_TIMEOUT_MS = 5000;

type Context = Pick<Run, "params" | "directory" | "budget" | "progress">;
type CreateRecipe = (run: Run) => Promise<Recipe>;

const hasReason = (error: unknown, reason: TinkerError["reason"]): error is TinkerError =>
  error instanceof TinkerError && error.reason === reason;

/** Starts or resumes a run. `settings` are those of the recipe that may not change. */
export function runLoop(
  params: Resolved,
  settings: object,
  signal: AbortSignal | undefined,
  createRecipe: CreateRecipe,
): Promise<TrainingResult> {
  // Without the hold, a reward that never settles would let the process exit with code 0 in the middle of the run.
  return holdProcess(async () => {
    const directory = await openRunDirectory<RunState>(runIdentity(params, settings));
    const { tokenBudget = Infinity } = params;
    const { ending, tokensSpent = 0, warnings = [] } = directory.state;
    const budget = new TokenBudget(tokenBudget, tokensSpent, (spent) => directory.update({ tokensSpent: spent }));
    const context = { params, directory, budget, progress: new Progress(params, budget, [...warnings]) };
    try {
      if (ending && tokenBudget <= (ending.exhaustedBudget ?? Infinity)) warnAlreadyEnded(context, ending);
      else await trainWithRecovery(context, signal, createRecipe);
      return resultOf(context);
    } finally {
      await directory.close().finally(() => context.progress.flush());
    }
  });
}

/** Trains to the end. If the server loses the model, it loads the last checkpoint and continues from there. */
async function trainWithRecovery(
  context: Context,
  signal: AbortSignal | undefined,
  createRecipe: CreateRecipe,
): Promise<void> {
  const { directory, progress } = context;
  for (let recoveries = 0, lostAt = -1, total = 1; ; total++) {
    try {
      return await trainOneModel(context, signal, createRecipe);
    } catch (error) {
      const step = directory.checkpoint?.step ?? 0;
      recoveries = step > lostAt ? 1 : recoveries + 1;
      lostAt = step;
      if (!hasReason(error, "model_lost") || signal?.aborted || recoveries > MAX_RECOVERIES) throw error;
      const from = step > 0 ? `its checkpoint of step ${step}` : "the start, because it has no checkpoint yet";
      const message = `The server lost the model, so the run continues from ${from}. ${error.problem}`;
      progress.warn(step, "recovered", message, String(total));
      await directory.rewind();
    }
  }
}

async function trainOneModel(
  context: Context,
  callerSignal: AbortSignal | undefined,
  createRecipe: CreateRecipe,
): Promise<void> {
  const stop = new AbortController();
  await withSignals([callerSignal, stop.signal], async (signal) => {
    // Every rollout of a step may listen.
    setMaxListeners(0, signal);
    const training = await openTraining(context.params, context.directory, signal);
    const run: Run = { ...context, training, signal, extraModels: [] };
    try {
      await takeSteps(run, await createRecipe(run), stop);
    } finally {
      // The trained model stays loaded: SkyRL needs it for `samplerPath`, and TuFT forgets its checkpoints without it.
      // A model that cannot be unloaded only holds a place on the server until its session ends.
      const unload = (model: TrainingClient) => withTimeout(UNLOAD_TIMEOUT_MS, (signal) => model.unload({ signal }));
      await Promise.allSettled(run.extraModels.map(unload));
    }
  });
}

/** Takes a run from its checkpoint to a permanent save, or throws. */
async function takeSteps(run: Run, recipe: Recipe, stop: AbortController): Promise<void> {
  const { params, directory, budget, progress, signal } = run;
  const { batchSize, seed, shuffle, epochs = 1, steps = epochs * Math.ceil(recipe.length / batchSize) } = params;
  if (params.warmupSteps > steps) {
    throw invalid(
      `warmupSteps is ${params.warmupSteps}, so a run that ends at step ${steps} would never reach its learning rate.`,
      { hint: "Lower it.", param: "warmupSteps" },
    );
  }
  const indicesOf = batchOrder({ length: recipe.length, batchSize, seed, shuffle });
  const { evaluated = false, emptySteps = 0 } = directory.state;
  let position: Position = { step: directory.checkpoint?.step ?? 0, evaluated, emptySteps };
  let sent: Sent = { applied: Promise.resolve(), recorded: Promise.resolve() };
  let stopped: { cause: unknown } | undefined;
  progress.steps = steps;
  progress.emit(position.step, { type: "start", dataset: recipe.dataset });

  try {
    for (;;) {
      const { step } = position;
      if (recipe.evaluate && !position.evaluated && (step % params.evalEvery === 0 || step === steps)) {
        await sent.recorded;
        signal.throwIfAborted();
        const metrics = await recipe.evaluate(step);
        await directory.log({ type: "eval", step, ...metrics });
        position = { ...position, evaluated: true };
        progress.emit(step, { type: "eval", metrics });
      }
      if (step === steps) break;
      signal.throwIfAborted();
      const work = await recipe.prepare(indicesOf(step + 1), step + 1);
      await budget.spend(work.cost, signal);
      const earlier = sent;
      position = { step: step + 1, evaluated: false, emptySteps: position.emptySteps + Number(!work.send) };
      sent = sendStep(run, work, position, earlier);
      sent.recorded.catch((error: unknown) => stop.abort(error));
      // The server works on this step while the one before is collected and the next is prepared.
      await earlier.recorded;
    }
  } catch (cause) {
    stopped = { cause };
  }
  await endRun(run, position, sent, stopped);
}

/** The steps that have been sent so far. */
interface Sent {
  /** Resolves once all of them have succeeded on the server. */
  applied: Promise<unknown>;
  /** Resolves once they and their checkpoints are also in the run directory. */
  recorded: Promise<void>;
}

/** Sends a step, and its checkpoint if one is due. Both are recorded only after all earlier steps have been. */
function sendStep(run: Run, work: Work, position: Position, earlier: Sent): Sent {
  const { training, directory, progress } = run;
  const { learning_rate: peak, schedule, warmupSteps, adam, checkpointEvery } = run.params;
  const [{ step }, { steps }] = [position, progress];
  const learning_rate = learningRateAt(step, { learning_rate: peak, schedule, warmupSteps, steps });
  const results = work.send && Promise.all([work.send(), training.optimStep({ ...adam, learning_rate })]);
  const save = step % checkpointEvery === 0 && step < steps ? saveRolling(run, step) : undefined;

  const applied = earlier.applied.then(async () => {
    const metrics = { ...work.metrics((await results)?.[0]), tokens: work.tokens, learning_rate };
    if (Number.isFinite(metrics.loss)) return metrics;
    throw new TinkerError(`The loss of step ${step} is ${metrics.loss}. The run has diverged.`, {
      code: "request_failed",
      category: "user",
      reason: "diverged",
      hint: "Start again in another directory, with a lower learning rate.",
    });
  });
  const recorded = earlier.recorded.then(async () => {
    const metrics = await applied;
    await directory.log({ type: "step", step, ...metrics });
    progress.emit(step, { type: "step", metrics });
    if (save) await commit(run, position, await save);
  });
  // If an earlier step fails, that is the error to report, and these are never awaited.
  for (const promise of [results, save, applied]) promise?.catch(() => {});
  return { applied, recorded };
}

/** Waits for the steps that were sent, saves what can be saved, and throws unless the run has a result. */
async function endRun(
  run: Run,
  position: Position,
  sent: Sent,
  stopped: { cause: unknown } | undefined,
): Promise<void> {
  const { signal, progress } = run;
  const { step, emptySteps } = position;
  // The failure that led to a rescue is the one to report. Its advice says how far the run is saved.
  const rescue = (save: (signal: AbortSignal) => Promise<unknown>): Promise<unknown> =>
    withTimeout(RESCUE_TIMEOUT_MS, save).catch(() => {});

  try {
    await sent.recorded;
  } catch (error) {
    // After a failed step the weights are in doubt. After a failed write they are sound, but the metrics have a gap.
    if (!(error instanceof TinkerError)) throw error;
    if (error.code === "file") {
      await rescue(async (limit) => {
        await sent.applied;
        if (run.unrecorded?.step !== step) run.unrecorded = { step, ...(await saveRolling(run, step, limit)) };
      });
    }
    // A halted client's own advice is for those who hold it, and may name a checkpoint that the loop has replaced.
    const isOwn = error.code === "file" || error.code === "config" || error.reason === "diverged";
    throw withAdvice(run, isOwn ? error : reword(error, error.problem, { hint: undefined }));
  }

  const aborted = stopped && signal.aborted;
  try {
    if (aborted) {
      await saveInterrupted(run, position);
    } else if (!stopped || (hasReason(stopped.cause, "over_budget") && step > 0)) {
      if (emptySteps > 1 && emptySteps >= step / 2) {
        progress.warn(step, "no_update", `${emptySteps} of the run's ${step} steps made no update.`, "total");
      }
      return await saveFinal(run, position, !stopped);
    } else {
      throw stopped.cause;
    }
  } catch (error) {
    const canSave = !aborted && !run.unrecorded && !hasReason(error, "model_lost");
    if (canSave) await rescue((limit) => saveInterrupted(run, position, limit));
    throw step > 0 ? withAdvice(run, error) : error;
  }
  throw signal.reason;
}

/** Adds where the run stands to an error. */
function withAdvice({ params, directory, unrecorded }: Run, error: unknown): unknown {
  if (!(error instanceof TinkerError) || error.reason === "diverged") return error;
  const hints = [
    error.reason !== "model_lost" && error.hint,
    `The run in ${params.directory} is recorded up to step ${directory.checkpoint?.step ?? 0}, and continues from there when it is run again.`,
    unrecorded &&
      `Step ${unrecorded.step} could not be recorded, but is saved as ${unrecorded.path}${unrecorded.expires ? ` until ${unrecorded.expires}` : ""}. A new run can start from that checkpoint.`,
  ];
  return reword(error, error.problem, { hint: hints.filter(Boolean).join(" ") });
}

function warnAlreadyEnded({ params, directory, progress }: Context, ending: NonNullable<RunState["ending"]>): void {
  const [state, remedy] =
    ending.exhaustedBudget === undefined
      ? ["finished", "To train again, choose another directory."]
      : ["used up its budget", "To continue, raise the budget."];
  progress.steps = ending.steps;
  const message = `The run in ${params.directory} had already ${state}, so nothing was trained. ${remedy}`;
  progress.warn(directory.checkpoint?.step ?? 0, "already_ended", message);
}

function resultOf({ directory: { checkpoint, state }, progress: { warnings } }: Context): TrainingResult {
  const { steps, samplerPath, exhaustedBudget } = state.ending as NonNullable<RunState["ending"]>;
  const { step, path: statePath } = checkpoint as NonNullable<typeof checkpoint>;
  const status = exhaustedBudget === undefined ? "finished" : "out_of_budget";
  return { status, step, steps, tokensSpent: state.tokensSpent ?? 0, statePath, samplerPath, warnings };
}
