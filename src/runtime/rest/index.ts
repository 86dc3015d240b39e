export type { TransferProgress } from "../http/progress.js";
export { RestClient } from "./client.js";
export type { Identity } from "./methods.js";
export type * from "./params.js";
export { parseTinkerPath, type TinkerPathParts } from "./path.js";
