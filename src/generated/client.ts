// Written by `npm run codegen` from openapi.yaml and tinker.proto. Do not edit.

import type { OperationId } from "./operations.js";
import type { components } from "./types.js";

/** Every JSON shape of the API, by its name in the spec. */
export type Schemas = components["schemas"];

/** A list of numbers: a plain array or a typed one. */
export type Numbers =
  | readonly number[]
  | Int8Array
  | Uint8Array
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

/** What is accepted in place of T: read-only and typed arrays, and `undefined` for an optional field. */
export type Input<T> = T extends readonly (infer Item)[]
  ? [Item] extends [number]
    ? Numbers
    : readonly Input<Item>[]
  : T extends string | number | boolean | null | undefined
    ? T
    : T extends object
      ? { [K in keyof T]: Input<T[K]> | (Pick<T, K> extends Required<Pick<T, K>> ? never : undefined) }
      : T;

/** T with the fields K made optional. */
export type Optional<T, K extends keyof T> = { [P in keyof T as Exclude<P, K>]: T[P] } & Partial<Pick<T, K>>;

declare const result: unique symbol;

/** A handle to work that the server has accepted, as plain data. `waitForResult` turns it into a Result. */
export type Future<Result = unknown> = Schemas["Future"] & {
  /** The endpoint that accepted the work, which determines how its result is read. */
  operation?: OperationId;
  readonly [result]?: Result;
};

/** The last argument of every method that waits. */
export interface CallOptions {
  /** Rejects the call with the signal's reason. Work that the server has accepted may still finish. */
  signal?: AbortSignal | undefined;
  /** Additional request headers. */
  headers?: Readonly<Record<string, string>> | undefined;
}

/** The last argument of an endpoint function. */
export interface RequestOptions extends CallOptions {
  /** Time allowed for one attempt. Defaults to the client's setting. */
  attemptTimeoutMs?: number | undefined;
  /** How many times to retry. Defaults to the client's setting. */
  maxRetries?: number | undefined;
}

/** What endpoint functions send their requests through. */
export interface ApiClient {
  /** Only for the endpoint functions. It may change in any release, so the type of its first argument is not public. */
  call<Reply>(operation: object, params: object, options?: RequestOptions): Promise<Reply>;
}

/** The kinds of traffic, each of which has its own connection pool. */
export type PoolName = "training" | "sampling" | "session" | "futures" | "telemetry" | "default";

/** What the spec says about one endpoint. */
export interface Operation {
  id: OperationId;
  method: "GET" | "PUT" | "POST" | "DELETE" | "PATCH";
  path: string;
  pool: PoolName;
  retry: "short" | "none";
  timeoutMs?: number;
  rawCredential?: boolean;
  redirectIsReply?: boolean;
  future?: { result: keyof Schemas; requestType?: string; protobuf?: string };
  /** Where each param is sent. Params that are not listed form the body. */
  parameters: Record<string, "path" | "query" | "header">;
  /** The schema of the path and query parameters, as one object. */
  urlParams?: Schema;
  /** Params that have one possible value. */
  constants: Record<string, unknown>;
  /** Params that hold a credential. */
  secrets: string[];
  body?: Schema;
  reply?: Schema;
  binaryReply?: boolean;
  mayBeEmpty?: boolean;
}

/** The part of JSON Schema that is checked at run time. */
export interface Schema {
  $ref?: keyof Schemas;
  type?: ("string" | "number" | "integer" | "boolean" | "null" | "array" | "object")[];
  const?: unknown;
  enum?: unknown[];
  default?: unknown;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  minLength?: number;
  maxLength?: number;
  pattern?: string;
  minItems?: number;
  maxItems?: number;
  items?: Schema;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: boolean | Schema;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
}
