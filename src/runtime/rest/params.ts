import type { Input, Schemas } from "../../generated/client.js";
import type { EndpointParams } from "../../generated/endpoints.js";
import type { TransferProgress } from "../http/download.js";
import type { TinkerPathParts } from "../wire/path.js";

/** The params that every list takes. */
export interface ListParams {
  /** The most items to yield in total. Defaults to all of them. */
  limit?: number | undefined;
}

/** The params that every upload and download takes. */
export interface TransferParams {
  /** Called with the progress of each file. An error that it throws does not stop the transfer. */
  onProgress?: ((progress: TransferProgress) => void) | undefined;
}

/** Identifies a checkpoint. */
export interface CheckpointParams {
  /** Its `tinker://` path. */
  path: string;
}

/** The params of an endpoint about one checkpoint, with `path` in place of the fields that identify it. */
export type CheckpointEndpointParams<Id extends keyof EndpointParams> = CheckpointParams &
  Omit<EndpointParams[Id], keyof TinkerPathParts | "tinker_path">;

/** Which runs to list. */
export interface ListTrainingRunsParams extends ListParams, Omit<EndpointParams["listTrainingRuns"], "limit"> {}

/** A run by its id, or by the path of one of its checkpoints. */
export type GetTrainingRunParams =
  EndpointParams["getTrainingRun"] | (CheckpointParams & Omit<EndpointParams["getTrainingRun"], "training_run_id">);

/** Which checkpoints to list: those of one run, or without `training_run_id` all of the user's. */
export interface ListCheckpointsParams
  extends ListParams,
    Omit<EndpointParams["listCheckpoints"] & EndpointParams["listUserCheckpoints"], "limit" | "training_run_id"> {
  /** The run, which is the same as its `model_id`. */
  training_run_id?: string | undefined;
}

/** Filters, all of which have to match. */
export interface SearchCheckpointsParams
  extends ListParams,
    Omit<EndpointParams["searchCheckpoints"], "limit" | "cursor"> {}

/** Which sessions to list. */
export interface ListSessionsParams extends ListParams, Omit<EndpointParams["listSessions"], "limit"> {}

/** Filters. Given both an id and a name, either may match. */
export interface SearchSessionsParams extends ListParams, Omit<EndpointParams["searchSessions"], "limit" | "cursor"> {}

/** Which day and kind of events to read. */
export type GetAuditLogParams = EndpointParams["getAuditLog"];

/** A span of whole hours, at most 14 days long. A date alone, or a time without a zone, is in UTC. */
export interface GetBillingUsageParams
  extends Omit<EndpointParams["getBillingUsage"], "starting_on" | "ending_before"> {
  /** The first hour. */
  starting_on: string | Date;
  /** The hour after the last. */
  ending_before: string | Date;
}

/** A checkpoint and where its copy goes. `destination_project_id` defaults to `TINKER_PROJECT_ID`. */
export interface CopyWeightsParams
  extends CheckpointParams,
    Omit<EndpointParams["copyWeights"], "source_path" | "session_id" | "model_seq_id" | `X-${string}`> {}

/** A checkpoint and where its files go. */
export interface DownloadCheckpointParams extends CheckpointParams, TransferParams {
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
  extends TransferParams,
    Omit<EndpointParams["startExternalWeightsUpload"], "base_model" | "lora_config" | "supports_urls_v2"> {
  /** The folder with `adapter_config.json` and `adapter_model.safetensors`. */
  directory: string;
  /** Defaults to the value in `adapter_config.json`. */
  base_model?: string | undefined;
  /** Each field defaults to the value in `adapter_config.json`. */
  lora_config?: Input<Partial<Schemas["LoraConfig"]>> | undefined;
}

/** A session and where its trace goes. */
export interface DownloadSessionTraceParams extends TransferParams, Omit<EndpointParams["exportSessionTrace"], "file"> {
  /** The file to write. The usual extension is `.pftrace`. */
  file: string;
  /** Replace the file if it exists, once the new one is complete. */
  overwrite?: boolean | undefined;
}
