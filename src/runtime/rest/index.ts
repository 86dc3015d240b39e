export type { TransferProgress } from "../http/progress.js";
export { RestClient } from "./client.js";
export type { Identity } from "./identity.js";
export type {
  CheckpointParams,
  CopyWeightsParams,
  DownloadCheckpointParams,
  DownloadedCheckpoint,
  DownloadSessionTraceParams,
  GetAuditLogParams,
  GetBillingUsageParams,
  GetTrainingRunParams,
  ListCheckpointsParams,
  ListSessionsParams,
  ListTrainingRunsParams,
  SearchCheckpointsParams,
  SearchSessionsParams,
  UploadCheckpointParams,
} from "./params.js";
export { parseTinkerPath, type TinkerPathParts } from "./path.js";
