import { randomBytes } from "node:crypto";
import {
  type CreateLoraTrainingClientParams,
  type SamplingClient,
  TinkerError,
  type TrainingClient,
} from "../../index.js";
import { hasStatus, messageOf, reword } from "../../runtime/core/errors.js";
import { objectOf, type Schema, TEXT } from "../../runtime/core/validation.js";
import type { RunDirectory } from "../run/directory.js";
import type { Resolved } from "./params.js";
import type { Run, RunState } from "./run.js";

/** Fixed weights to compare with: a base model, or a `saveWeightsForSampler` path. */
export type ReferenceModel = { base_model: string } | { model_path: string };

export const REFERENCE: Schema = {
  ...objectOf({}, { base_model: TEXT, model_path: TEXT }),
  oneOf: [{ required: ["base_model"] }, { required: ["model_path"] }],
};

/** How far a run has come. It is recorded with each checkpoint. */
export interface Position {
  step: number;
  evaluated: boolean;
  emptySteps: number;
}

/** A training checkpoint, and what `run.json` has to say about it. */
export type Save = { path: string } & Pick<RunState, "expires" | "ending">;

/**
 * No name is used twice. A save from before a kill may exist without having been recorded, and TuFT keeps a training
 * checkpoint and sampler weights of the same name in one folder, so that deleting one destroys both.
 */
const uniqueName = (label: string): string => `${label}-${randomBytes(3).toString("hex")}`;

/** A training client with the weights and the optimizer of the run's last checkpoint, or its first weights. */
export async function openTraining(
  { service, base_model, from, directory }: Resolved,
  { checkpoint, settings, state }: RunDirectory<RunState>,
  signal: AbortSignal,
): Promise<TrainingClient> {
  if (!checkpoint) {
    return from
      ? service.createTrainingClientFromState({ path: from, optimizer: false, base_model }, { signal })
      : service.createLoraTrainingClient(
          { ...(settings.lora as Partial<CreateLoraTrainingClientParams>), base_model },
          { signal },
        );
  }
  try {
    return await service.createTrainingClientFromState({ path: checkpoint.path, optimizer: true }, { signal });
  } catch (error) {
    if (!(error instanceof TinkerError) || error.reason === "model_lost" || error.code === "session_ended") throw error;
    const failed = error.code === "request_failed" && error.category !== "server";
    if (!failed && !hasStatus(error, 400, 403, 404, 410)) throw error;
    const why =
      Date.parse(state.expires ?? "") <= Date.now()
        ? `expired at ${state.expires}`
        : "cannot be loaded. It may have expired or been deleted, or belong to another server or account";
    throw reword(
      error,
      `The run in ${directory} cannot be resumed: its checkpoint of step ${checkpoint.step}, ${checkpoint.path}, ${why}. ${(error as TinkerError).problem}`,
      { hint: "To start again, choose another directory." },
    );
  }
}

/** A sampler on `given`, or else on the weights that the run began with. */
export async function openReference(run: Run, given: ReferenceModel | undefined): Promise<SamplingClient> {
  const { params, directory, signal } = run;
  const { service, base_model, from } = params;
  const { referencePath, referenceStatePath } = directory.state;
  if (given) return service.createSamplingClient(given, { signal });
  // A new adapter changes nothing, so the base model is the same as the first weights.
  if (!from) return service.createSamplingClient({ base_model }, { signal });
  if (referencePath) return service.createSamplingClient({ model_path: referencePath }, { signal });

  let path = referenceStatePath;
  if (!path) {
    // `from` may expire or be deleted before the run is resumed. This copy is recorded before the first step.
    ({ path } = await run.training.saveState({ name: uniqueName("reference") }, { signal }));
    await directory.update({ referenceStatePath: path });
  }
  // The reference gets a model of its own, because SkyRL loads the weights of a sampler into the model that saved them.
  const model = await service.createTrainingClientFromState({ path, optimizer: false, base_model }, { signal });
  run.extraModels.push(model);
  return model.saveWeightsAndGetSamplingClient({}, { signal });
}

/** Queues the save during the call, so it holds exactly the steps sent so far. */
export async function saveRolling({ training, params }: Run, step: number, signal?: AbortSignal): Promise<Save> {
  const ttl_seconds = params.checkpointTtlSeconds;
  const { path } = await training.saveState({ name: uniqueName(`step-${step}`), ttl_seconds }, { signal });
  return { path, expires: new Date(Date.now() + ttl_seconds * 1000).toISOString(), ending: undefined };
}

/** Saves a run permanently, because it has finished or its budget is spent. */
export async function saveFinal(run: Run, position: Position, finished: boolean): Promise<void> {
  const { training, params, directory, progress } = run;
  const { checkpoint, state } = directory;
  const record = (path: string, samplerPath?: string): Promise<void> => {
    const exhaustedBudget = finished ? undefined : params.tokenBudget;
    const ending = samplerPath === undefined ? undefined : { steps: progress.steps, samplerPath, exhaustedBudget };
    return commit(run, position, { path, expires: undefined, ending });
  };
  // A higher budget that was still too low for a step leaves the weights that are already saved.
  if (!finished && state.ending && checkpoint?.step === position.step) {
    return record(checkpoint.path, state.ending.samplerPath);
  }

  const label = finished ? "final" : `step-${position.step}`;
  const { path } = await training.saveState({ name: uniqueName(label) });
  const sampler = await training
    .saveWeightsForSampler({ name: uniqueName(`${label}-sampler`) })
    .catch(async (error: unknown) => {
      await record(path);
      throw error;
    });
  await record(path, sampler.path);
  const reference = state.referenceStatePath ?? state.referencePath;
  if (finished && reference) await discard(run, position.step, reference);
}

/** Saves an interrupted run where it stands. */
export async function saveInterrupted(run: Run, position: Position, signal?: AbortSignal): Promise<void> {
  const { checkpoint, state } = run.directory;
  const { expires, ending, tokensSpent = 0 } = state;
  if (checkpoint?.step === position.step) await commit(run, position, { path: checkpoint.path, expires, ending });
  else if (position.step > 0) await commit(run, position, await saveRolling(run, position.step, signal));
  else if (run.budget.spent > tokensSpent) await run.budget.save();
}

/** Makes a save the place to resume from. Only then is the rolling checkpoint before it deleted. */
export async function commit(run: Run, { step, evaluated, emptySteps }: Position, save: Save): Promise<void> {
  const { directory, budget, progress } = run;
  const { path, expires, ending } = save;
  const [previous, wasRolling] = [directory.checkpoint?.path, directory.state.expires !== undefined];
  const warnings = progress.warnings.length > 0 ? progress.warnings : undefined;
  if (path !== previous) run.unrecorded = { step, path, expires };
  await directory.commit(
    { step, path },
    { expires, ending, evaluated, emptySteps: emptySteps || undefined, warnings, tokensSpent: budget.spent },
  );
  run.unrecorded = undefined;
  if (path === previous) return;
  progress.emit(step, { type: "checkpoint", path });
  if (previous && wasRolling) await discard(run, step, previous);
}

/** Deletes a checkpoint. One that stays only costs storage, so a failure is a warning. */
async function discard({ params, progress }: Run, step: number, path: string): Promise<void> {
  try {
    await params.service.rest.deleteCheckpoint({ path });
  } catch (error) {
    if (hasStatus(error, 404) && error.reason !== "route_missing") return;
    const message = `The run no longer needs ${path}, and could not delete it. ${messageOf(error)}`;
    progress.warn(step, "checkpoint_not_deleted", message);
  }
}
