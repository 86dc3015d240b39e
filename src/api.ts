export type { ApiClient, CallOptions, Future, RequestOptions, Schemas } from "./generated/client.js";
export * from "./generated/endpoints.js";
export { PROTOCOL_VERSION } from "./generated/operations.js";
export { type Client, createClient, waitForResult } from "./runtime/clients/api.js";
export type { ClientOptions } from "./runtime/config/options.js";
export { TinkerError } from "./runtime/errors.js";
export type { TinkerEvents } from "./runtime/events.js";
export type { Call, Middleware, Reply } from "./runtime/http/call.js";
