export type { CallOptions, Future, RequestOptions, Schemas } from "./generated/client.js";
export * from "./generated/endpoints.js";
export { PROTOCOL_VERSION } from "./generated/operations.js";
export { type Client, createClient, waitForResult } from "./runtime/api-client.js";
export {
  TinkerError,
  type TinkerErrorCategory,
  type TinkerErrorCode,
  type TinkerErrorDetails,
  type TinkerErrorReason,
} from "./runtime/core/errors.js";
export type { TinkerEvents, WarningCode } from "./runtime/core/events.js";
export type { ClientOptions, Logger } from "./runtime/core/options.js";
export type { Call, Middleware, Reply } from "./runtime/http/call.js";
