import { HALTED, invalid, reword, TinkerError } from "../../runtime/errors.js";
import { batchOrder } from "../batches.js";
import { learningRateAt } from "../schedule.js";
import { commit, end, saveRolling } from "./checkpoints.js";
import type { Recipe, Run, Work } from "./run.js";

/** After a failure the server may be waiting for a lost request, and would never get to the save. */
const RESCUE_MS = 600_000;

/** Resuming would only take the same steps again. */
class Diverged extends TinkerError {}

/** Takes a run from its checkpoint to a lasting save, or throws. */
export async function runSteps(run: Run, recipe: Recipe): Promise<void> {
  const { params, directory, budget, signal } = run;
  const { batchSize, seed, shuffle, epochs = 1, steps = epochs * Math.ceil(recipe.length / batchSize) } = params;
  if (params.warmupSteps > steps) {
    throw invalid(
      `warmupSteps is ${params.warmupSteps}, so a run that ends at step ${steps} would never reach its learning rate. Lower it.`,
    );
  }
  const rowsOf = batchOrder({ length: recipe.length, batchSize, seed, shuffle });
  let step = directory.checkpoint?.step ?? 0;
  let evaluated = directory.state.evaluated ?? false;
  /** Resolves once every step sent so far has succeeded and is recorded. */
  let recorded = Promise.resolve();
  let stopped: { cause: unknown } | undefined;
  run.steps = steps;
  run.emit(step, { type: "start", dataset: recipe.dataset });

  try {
    for (;;) {
      if (recipe.evaluate && !evaluated && (step % params.evalEvery === 0 || step === steps)) {
        await recorded;
        signal.throwIfAborted();
        const metrics = await recipe.evaluate(step);
        await directory.log({ type: "eval", step, ...metrics });
        evaluated = true;
        run.emit(step, { type: "eval", metrics });
      }
      if (step === steps) break;
      signal.throwIfAborted();
      const work = await recipe.prepare(rowsOf(step + 1), step + 1);
      const earlier = recorded;
      recorded = launch(run, work, step + 1, earlier);
      recorded.catch(run.stop);
      [step, evaluated] = [step + 1, false];
      // The server has this step to go on with, while the one before is collected and the next is prepared.
      await earlier;
    }
  } catch (cause) {
    stopped = { cause };
  }

  // If a step has failed, the weights are in doubt, and nothing more is saved.
  await recorded.catch((error: unknown) => {
    throw withAdvice(run, error);
  });
  if (!stopped || (budget.refusal && stopped.cause === budget.refusal && step > 0)) {
    try {
      return await end(run, step, evaluated, !stopped);
    } catch (error) {
      await rescue(run, step, evaluated);
      throw withAdvice(run, error);
    }
  }
  if (signal.aborted) {
    await keep(run, step, evaluated);
    throw signal.reason;
  }
  await rescue(run, step, evaluated);
  throw step > 0 ? withAdvice(run, stopped.cause) : stopped.cause;
}

/** Sends a step, and its checkpoint if one is due. Both are recorded only after all that came before has succeeded. */
function launch(run: Run, work: Work, step: number, earlier: Promise<void>): Promise<void> {
  const { training, directory, steps } = run;
  const { learning_rate: peak, schedule, warmupSteps, adam, checkpointEvery } = run.params;
  const learning_rate = learningRateAt(step, { learning_rate: peak, schedule, warmupSteps, steps });
  const results = Promise.all(work.send ? [work.send(), training.optimStep({ ...adam, learning_rate })] : []);
  const save = step % checkpointEvery === 0 && step < steps ? saveRolling(run, step) : undefined;
  // If an earlier step fails, that is what the caller hears, and these are never awaited.
  for (const promise of [results, save]) promise?.catch(() => {});
  return earlier.then(async () => {
    const metrics = { ...work.metrics((await results)[0] as never), tokens: work.tokens, learning_rate };
    if (!Number.isFinite(metrics.loss)) {
      const message = `The loss of step ${step} is ${metrics.loss}. The run has diverged. Start again in another directory, with a lower learning rate.`;
      throw new Diverged(message, { code: "request_failed", category: "user" });
    }
    await directory.log({ type: "step", step, ...metrics });
    run.emit(step, { type: "step", metrics });
    if (save) await commit(run, step, await save, false);
  });
}

/** Saves an interrupted run where it stands. */
async function keep(run: Run, step: number, evaluated: boolean, signal?: AbortSignal): Promise<void> {
  const { checkpoint, state } = run.directory;
  if (checkpoint?.step === step) await run.directory.commit(checkpoint, { evaluated, tokensSpent: run.budget.spent });
  else if (step > 0) await commit(run, step, await saveRolling(run, step, signal), evaluated);
  else if (run.budget.spent > (state.tokensSpent ?? 0)) await run.budget.save();
}

/** The failure that led here is the one to report, whatever becomes of the save. */
const rescue = (run: Run, step: number, evaluated: boolean): Promise<void> =>
  keep(run, step, evaluated, AbortSignal.timeout(RESCUE_MS)).catch(() => {});

function withAdvice({ params, directory }: Run, error: unknown): unknown {
  if (!(error instanceof TinkerError) || error instanceof Diverged) return error;
  const standing = `The run in ${params.directory} is recorded up to step ${directory.checkpoint?.step ?? 0}`;
  // The client's own advice is for those who hold it, and may name a checkpoint that has been replaced.
  const [cause = ""] = error.message.split(` ${HALTED}`);
  return reword(error, `${cause.replace(/\.?$/, ".")} ${standing}, and goes on from there when it is run again.`);
}
