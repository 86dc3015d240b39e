import type { Schemas } from "../../generated/client.js";
import { copyWeights, getTrainingRun } from "../../generated/endpoints.js";
import { hasStatus, TinkerError } from "../core/errors.js";
import { type RetryPolicy, shortPolicy } from "../http/retry-policy.js";
import { type Scope, withSession } from "./calls.js";
import { type Ask, checkpoints, type Endpoint } from "./lists.js";
import type { CheckpointParams, CopyWeightsParams, GetTrainingRunParams, InPath } from "./params.js";
import { parseTinkerPath, type TinkerPathParts } from "./path.js";

type Change = Endpoint<TinkerPathParts, void>;

/** Makes a change that the server refuses with `doneStatus` once it has been made, as a resend may find it. */
export async function change(scope: Scope, endpoint: Change, path: string, doneStatus: number): Promise<void> {
  const { transport, options } = scope;
  const parts = parseTinkerPath(path);
  let mayHaveArrived = false;
  const policy = (): RetryPolicy => {
    const short = shortPolicy(transport.config.maxRetries);
    return {
      delayAfter(fault) {
        mayHaveArrived ||= fault.retryable && !hasStatus(fault.error, 429, doneStatus);
        return short.delayAfter(fault);
      },
    };
  };
  await endpoint(transport.via({ policy }), parts, options).catch((error: unknown) => {
    if (!mayHaveArrived || !hasStatus(error, doneStatus)) throw error;
  });
}

/** No route describes one checkpoint, so it is looked up in its run's list. */
export async function findCheckpoint(
  { transport, options }: Scope,
  { path }: CheckpointParams,
): Promise<Schemas["Checkpoint"]> {
  const { training_run_id, kind, name } = parseTinkerPath(path);
  const ask: Ask = (endpoint, request) => endpoint(transport, request, options);
  const spellings = [path, `tinker://${training_run_id}/${kind}/${name}`];
  for await (const entry of checkpoints(ask, { training_run_id })) {
    if (spellings.includes(entry.tinker_path)) return entry;
  }
  throw new TinkerError(`There is no checkpoint ${path}. It may have expired; list those of its run to see.`, {
    code: "api_status",
    category: "user",
    status: 404,
  });
}

export function findRun({ transport, options }: Scope, params: GetTrainingRunParams): Promise<Schemas["TrainingRun"]> {
  const either = params as typeof params & CheckpointParams & Partial<InPath<"getTrainingRun">>;
  const { path, training_run_id = parseTinkerPath(path).training_run_id, ...query } = either;
  return getTrainingRun(transport, { ...query, training_run_id }, options);
}

/** The service needs a project or a session to put the copy in, so without a project a session is opened for it. */
export async function copy(scope: Scope, params: CopyWeightsParams): Promise<CheckpointParams> {
  const { transport, options } = scope;
  const { path, weights_access_token, destination_project_id = transport.config.projectId, ...others } = params;
  const request = { ...others, "X-Tinker-Weights-Access-Token": weights_access_token, source_path: path };
  const { tinker_path } = await (destination_project_id
    ? copyWeights(transport, { ...request, destination_project_id }, options)
    : withSession(scope, ({ id: session_id }) =>
        copyWeights(transport, { ...request, session_id, model_seq_id: 0, weights_access_token }, options),
      ));
  return { path: tinker_path };
}
