export type { TransferProgress } from "../http/progress.js";
export { RestClient } from "./client.js";
export type { Identity } from "./methods.js";
export type {
  CheckpointEndpointParams,
  CheckpointParams,
  CopyWeightsParams,
  DownloadCheckpointParams,
  DownloadedCheckpoint,
  DownloadSessionTraceParams,
  GetAuditLogParams,
  GetBillingUsageParams,
  GetTrainingRunParams,
  ListCheckpointsParams,
  ListParams,
  ListSessionsParams,
  ListTrainingRunsParams,
  SearchCheckpointsParams,
  SearchSessionsParams,
  TransferParams,
  UploadCheckpointParams,
} from "./params.js";
export { parseTinkerPath, type TinkerPathParts } from "./path.js";
