import { randomBytes } from "node:crypto";
import {
  type CreateLoraTrainingClientParams,
  type SamplingClient,
  TinkerError,
  type TrainingClient,
} from "../../index.js";
import { hasStatus, reword } from "../../runtime/errors.js";
import { fields, type Schema, TEXT } from "../check.js";
import type { RunDirectory } from "../run/directory.js";
import type { Resolved } from "./params.js";
import type { Run, RunState } from "./run.js";

/** Fixed weights to compare with: a base model, or a `saveWeightsForSampler` path. */
export type ReferenceModel = { base_model: string } | { model_path: string };

export const REFERENCE: Schema = {
  ...fields({ base_model: TEXT, model_path: TEXT }),
  oneOf: [{ required: ["base_model"] }, { required: ["model_path"] }],
};

/** A save from before a kill may exist without having been recorded, so no name is ever used twice. */
const uniqueName = (label: string): string => `${label}-${randomBytes(3).toString("hex")}`;

/** A training client with the weights and the optimizer that the run stands at. */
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
    const failed = error instanceof TinkerError && error.code === "request_failed" && error.category !== "server";
    if (!failed && !hasStatus(error, 400, 403, 404, 410)) throw error;
    const fate =
      Date.parse(state.expires ?? "") <= Date.now()
        ? `expired at ${state.expires}`
        : "cannot be loaded. It may have expired or been deleted, or belong to another server or account";
    throw reword(
      error as TinkerError,
      `The run in ${directory} cannot be resumed: its checkpoint of step ${checkpoint.step}, ${checkpoint.path}, ${fate}. To start again, choose another directory. ${(error as TinkerError).message}`,
    );
  }
}

/** A save that has been made, and what the run's state has to say about it. */
interface Save {
  path: string;
  state: Pick<RunState, "expires" | "ending">;
}

/** Queues the save during the call, so it holds exactly the steps sent so far. */
export async function saveRolling({ training, params }: Run, step: number, signal?: AbortSignal): Promise<Save> {
  const ttl_seconds = params.checkpointTtlSeconds;
  const { path } = await training.saveState({ name: uniqueName(`step-${step}`), ttl_seconds }, { signal });
  return { path, state: { expires: new Date(Date.now() + ttl_seconds * 1000).toISOString(), ending: undefined } };
}

/** Saves a run for good, because it has finished or its budget is spent. */
export async function end(run: Run, step: number, evaluated: boolean, finished: boolean): Promise<void> {
  const { training, params, directory, steps } = run;
  const { checkpoint, state } = directory;
  const record = (path: string, samplerPath?: string): Promise<void> => {
    const exhaustedBudget = finished ? undefined : params.tokenBudget;
    const ending = samplerPath === undefined ? undefined : { steps, samplerPath, exhaustedBudget };
    return commit(run, step, { path, state: { expires: undefined, ending } }, evaluated);
  };
  // A higher budget that still bought no step leaves the weights that are already saved.
  if (!finished && state.ending && checkpoint?.step === step) return record(checkpoint.path, state.ending.samplerPath);

  const name = uniqueName(finished ? "final" : `step-${step}`);
  const { path } = await training.saveState({ name });
  const sampler = await training.saveWeightsForSampler({ name }).catch(async (error: unknown) => {
    await record(path);
    throw error;
  });
  await record(path, sampler.path);
  if (finished && state.referencePath) await discard(run, state.referencePath);
}

/** A checkpoint that stays does no harm to the run. */
const discard = ({ params }: Run, path: string): Promise<unknown> =>
  params.service.rest.deleteCheckpoint({ path }).catch(() => {});

/** Makes a save the place to resume from. Only then is the rolling checkpoint before it deleted. */
export async function commit(run: Run, step: number, { path, state }: Save, evaluated: boolean): Promise<void> {
  const { directory } = run;
  const replaced = directory.state.expires && directory.checkpoint?.path;
  await directory.commit({ step, path }, { ...state, evaluated, tokensSpent: run.budget.spent });
  if (replaced !== path) run.emit(step, { type: "checkpoint", path });
  if (replaced && replaced !== path) await discard(run, replaced);
}

/** A sampler on `given`, or else on the weights that the run began with. */
export async function openReference(run: Run, given: ReferenceModel | undefined): Promise<SamplingClient> {
  const { params, directory, training, signal } = run;
  // A new adapter changes nothing, so the base model stands for it and needs no checkpoint.
  if (given || !params.from) {
    return params.service.createSamplingClient(given ?? { base_model: params.base_model }, { signal });
  }
  // This is recorded before the first step, so only a client with the first weights gets here.
  if (!directory.state.referencePath) {
    const { path } = await training.saveWeightsForSampler({ name: uniqueName("reference") });
    await directory.update({ referencePath: path });
  }
  return params.service.createSamplingClient({ model_path: directory.state.referencePath as string }, { signal });
}
