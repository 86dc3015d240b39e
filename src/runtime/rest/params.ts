import type { Input, Schema, Schemas } from "../../generated/client.js";
import { schemas } from "../../generated/schemas.js";
import type { operations as Spec } from "../../generated/types.js";
import { invalid } from "../core/errors.js";
import { copyOf } from "../core/json.js";
import { assertValid, objectOf, paramsSchema } from "../core/validation.js";
import type { TransferProgress } from "../http/progress.js";

/** The query of an endpoint. */
export type Query<Id extends keyof Spec> = Input<NonNullable<Spec[Id]["parameters"]["query"]>>;
/** The values in the path of an endpoint. */
export type InPath<Id extends keyof Spec> = Input<NonNullable<Spec[Id]["parameters"]["path"]>>;

type Listing<Request> = Omit<Request, "limit" | "cursor"> & {
  /** The most items to yield in all. Defaults to every one. */
  limit?: number | undefined;
};

interface Watched {
  /** Called as each file travels. A listener that throws harms nothing. */
  onProgress?: ((progress: TransferProgress) => void) | undefined;
}

/** Names a checkpoint. */
export interface CheckpointParams {
  /** Its `tinker://` path. */
  path: string;
}

/** Which runs to list. */
export type ListTrainingRunsParams = Listing<Query<"listTrainingRuns">>;
/** A run by its id, or by the path of one of its checkpoints. */
export type GetTrainingRunParams = Query<"getTrainingRun"> & (InPath<"getTrainingRun"> | CheckpointParams);
/** Which checkpoints to list: those of one run, or without `training_run_id` all of the user's. */
export type ListCheckpointsParams = Listing<Query<"listCheckpoints">> & Input<Partial<InPath<"listCheckpoints">>>;
/** Filters, all of which have to match. */
export type SearchCheckpointsParams = Listing<Input<Schemas["SearchCheckpointsRequest"]>>;
/** Which sessions to list. */
export type ListSessionsParams = Listing<Query<"listSessions">>;
/** Filters. Given both an id and a name, either may match. */
export type SearchSessionsParams = Listing<Input<Schemas["SearchSessionsRequest"]>>;
/** Which day and kind of events to read. */
export type GetAuditLogParams = Query<"getAuditLog">;
/** A span of whole hours, at most 14 days long. A date alone, or a time without a zone, is in UTC. */
export type GetBillingUsageParams = { [Bound in keyof Query<"getBillingUsage">]: string | Date };

const NOT_FOR_COPY = ["source_path", "session_id", "model_seq_id"] as const;

/** A checkpoint and where its copy goes. `destination_project_id` defaults to `TINKER_PROJECT_ID`. */
export type CopyWeightsParams = CheckpointParams &
  Omit<Input<Schemas["CopyWeightsRequest"]>, (typeof NOT_FOR_COPY)[number]>;

/** A checkpoint and where its files go. */
export interface DownloadCheckpointParams extends CheckpointParams, Watched {
  /** The folder that will hold the files. It must be missing or empty, unless `overwrite` is set. */
  directory: string;
  /** Replace a folder that holds an earlier checkpoint, once the new one is complete. */
  overwrite?: boolean | undefined;
}

/** A checkpoint on disk. */
export interface DownloadedCheckpoint {
  /** The folder, as an absolute path. */
  directory: string;
  /** Its files, relative to it and sorted. */
  files: string[];
}

/** An adapter's folder. `destination_project_id` defaults to `TINKER_PROJECT_ID`. */
export interface UploadCheckpointParams
  extends Watched,
    Omit<Input<Schemas["StartUploadRequest"]>, "base_model" | "lora_config" | "supports_urls_v2"> {
  /** The folder with `adapter_config.json` and `adapter_model.safetensors`. */
  directory: string;
  /** Defaults to what `adapter_config.json` says. */
  base_model?: string | undefined;
  /** Each field defaults to what `adapter_config.json` says. */
  lora_config?: Input<Partial<Schemas["LoraConfig"]>> | undefined;
}

/** A session and where its trace goes. */
export interface DownloadSessionTraceParams extends InPath<"exportSessionTrace">, Watched {
  /** The file to write, by custom ending in `.pftrace`. */
  file: string;
  /** Replace the file if it exists, once the new one is complete. */
  overwrite?: boolean | undefined;
}

const text: Schema = { type: ["string"], minLength: 1 };
const limit: Schema = { type: ["integer"], minimum: 0 };
const span = { limit, offset: limit };
const access_scope: Schema = { enum: ["owned", "accessible"] };
const checkpoint = objectOf({ path: text });
const download = { overwrite: { type: ["boolean"] }, onProgress: {} } satisfies Record<string, Schema>;

/** What each method takes. The generated code has schemas for bodies, but none for paths and queries. */
const TAKES = {
  getServerCapabilities: objectOf({}),
  whoami: objectOf({}),
  getCheckpoint: checkpoint,
  getWeightsInfo: checkpoint,
  deleteCheckpoint: checkpoint,
  publishCheckpoint: checkpoint,
  unpublishCheckpoint: checkpoint,
  getExternalWeightsUrls: checkpoint,
  exportSessionTrace: objectOf({ session_id: text }),
  listTrainingRuns: objectOf({}, { ...span, access_scope, project_id: text }),
  getTrainingRun: {
    ...objectOf({}, { training_run_id: text, path: text, access_scope }),
    oneOf: [{ required: ["training_run_id"] }, { required: ["path"] }],
  },
  listCheckpoints: objectOf({}, { ...span, training_run_id: text }),
  searchCheckpoints: paramsSchema(schemas.SearchCheckpointsRequest, ["cursor"], { limit }),
  setCheckpointTtl: paramsSchema(schemas.SetCheckpointTtlRequest, [], { path: text }, ["path"]),
  copyWeights: paramsSchema(schemas.CopyWeightsRequest, NOT_FOR_COPY, { path: text }, ["path"]),
  downloadCheckpoint: objectOf({ path: text, directory: text }, download),
  uploadCheckpoint: paramsSchema(
    { ...schemas.StartUploadRequest, required: [] },
    ["supports_urls_v2"],
    { directory: text, lora_config: { ...schemas.LoraConfig, required: [] }, onProgress: {} },
    ["directory"],
  ),
  listSessions: objectOf({}, { ...span, access_scope }),
  searchSessions: paramsSchema(schemas.SearchSessionsRequest, ["cursor"], { limit }),
  getSession: objectOf({ session_id: text }, { access_scope }),
  assignSessionProject: objectOf({ session_id: text, project_id: text }),
  getSampler: objectOf({ sampler_id: text }),
  downloadSessionTrace: objectOf({ session_id: text, file: text }, download),
  getAuditLog: objectOf({}, { event_type: text, day: { ...text, pattern: "^\\d{4}-\\d\\d-\\d\\d$" } }),
  getBillingUsage: objectOf({ starting_on: {}, ending_before: {} }),
  getCheckpointStorageUsage: objectOf({}, { project_id: text }),
} satisfies Record<string, Schema>;

export type Method = keyof typeof TAKES;

/** Checks params and copies them. A path that goes into a body need only have the prefix: servers differ in the rest. */
export function capture<Params extends object>(method: Method, params: Params): Params {
  assertValid(TAKES[method], params, "");
  const { onProgress, path } = params as Watched & Partial<CheckpointParams>;
  if (onProgress !== undefined && typeof onProgress !== "function") throw invalid("onProgress must be a function.");
  if (path?.startsWith("tinker://") === false) throw invalid("path must be a tinker:// path, as a save returns.");
  return copyOf(params);
}
