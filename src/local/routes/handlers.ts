import type * as endpoints from "../../generated/endpoints.js";
import type { OperationId } from "../../generated/operations.js";
import { Refusal } from "../refusal.js";

type Endpoints = typeof endpoints;
type ReplyOf<Id extends OperationId> = Awaited<ReturnType<Endpoints[Id]>>;

export type ParamsOf<Id extends OperationId> = Exclude<NonNullable<Parameters<Endpoints[Id]>[1]>, Uint8Array>;

/** What a handler may need beside its params. */
export interface RequestContext {
  /** Equal for requests with the same route and body. */
  digest: string;
  /** How the client reached this server. */
  origin: string;
  acceptsProtobuf: boolean;
  /** Aborts when the client has gone. */
  signal: AbortSignal;
}

/** Typed by the generated functions, so that the server cannot drift from the spec unseen. */
export type Handlers = {
  [Id in OperationId]?: (params: ParamsOf<Id>, context: RequestContext) => ReplyOf<Id> | Promise<ReplyOf<Id>>;
};

/** One page of a list. The bounds come from the query, as text. */
export function pageOf<T>(all: T[], query: { limit?: unknown; offset?: unknown }, defaultLimit: number) {
  const [limit, offset] = [Number(query.limit ?? defaultLimit), Number(query.offset ?? 0)];
  if (!Number.isInteger(limit) || limit < 1 || !Number.isInteger(offset) || offset < 0) {
    throw new Refusal(422, "limit must be a whole number from 1, and offset one from 0.");
  }
  return { items: all.slice(offset, offset + limit), cursor: { offset, limit, total_count: all.length } };
}
