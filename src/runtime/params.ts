import type { CallOptions, RequestOptions, Schema } from "../generated/client.js";
import { CLIENT_OPTIONS } from "./config/options.js";
import { invalid } from "./errors.js";
import { lowerCaseHeaders } from "./headers.js";
import { assertValid } from "./schema.js";

/** A request's schema as a method's params: without the fields that the client fills in, and with some of its own. */
export function paramsSchema(
  request: Schema,
  omitted: readonly string[],
  added: Record<string, Schema> = {},
  required: string[] = [],
): Schema {
  const kept = Object.entries(request.properties ?? {}).filter(([name]) => name !== "type" && !omitted.includes(name));
  return {
    type: ["object"],
    properties: { ...Object.fromEntries(kept), ...added },
    required: [...kept.map(([name]) => name).filter((name) => request.required?.includes(name)), ...required],
  };
}

const CALL: Record<keyof CallOptions, Schema> = { signal: {}, headers: {} };
const { attemptTimeoutMs, maxRetries } = CLIENT_OPTIONS;

const CALL_OPTIONS: Schema = { type: ["object"], properties: CALL };
export const WAIT_OPTIONS: Schema = { type: ["object"], properties: { ...CALL, attemptTimeoutMs } };
export const REQUEST_OPTIONS: Schema = { type: ["object"], properties: { ...CALL, attemptTimeoutMs, maxRetries } };

/** Checks the last argument of a call, and copies it. */
export function captureOptions<Options extends RequestOptions>(
  options: Options,
  schema: Schema = CALL_OPTIONS,
): Options {
  if (options instanceof AbortSignal) throw invalid("A signal goes inside the options: { signal }.");
  if (typeof options === "string")
    throw invalid("The params go in one object, and only { signal, headers } follows it.");
  assertValid(schema, options, "options");
  const { signal, headers } = options;
  if (signal !== undefined && typeof signal?.throwIfAborted !== "function")
    throw invalid("options.signal has to be an AbortSignal.");
  return headers === undefined ? { ...options } : { ...options, headers: lowerCaseHeaders(headers, invalid) };
}
