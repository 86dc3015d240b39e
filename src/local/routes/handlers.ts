import type { Schemas } from "../../generated/client.js";
import type * as endpoints from "../../generated/endpoints.js";
import type { OperationId } from "../../generated/operations.js";
import { clock } from "../../runtime/core/clock.js";
import { Refusal } from "../../runtime/http/server.js";
import { type ModelInputLike, toTokens } from "../../runtime/wire/model-input.js";
import { sizeOf, type Tensor, toNumbers } from "../../runtime/wire/tensor.js";
import { notImplemented } from "../refusal.js";
import type { Outcome } from "../state/futures.js";
import type { ModelRecord, State } from "../state/state.js";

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

/** Typed by the generated functions, so that the server fails to compile if it differs from the spec. */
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

/**
 * Accepts an operation of a model, and runs it once all lower `seq_id`s have run. `prepare` may refuse it, and
 * otherwise returns the work. A refused operation still uses up its `seq_id`, so that later operations are not left
 * waiting for it.
 */
export function inOrder(
  state: State,
  { model_id, seq_id }: { model_id: string; seq_id: number },
  digest: string,
  prepare: (model: ModelRecord) => () => Outcome,
): Schemas["Future"] {
  const model = state.model(model_id);
  const request_id = `${model_id}:${seq_id}`;
  return state.once(request_id, digest, () => {
    if (seq_id < model.nextSeqId || model.early.has(seq_id))
      throw new Refusal(409, `seq_id ${seq_id} has been used already.`);
    model.run.usedAt = clock.date();
    model.early.set(seq_id, () => {});
    try {
      model.early.set(seq_id, state.futures.accept(request_id, prepare(model)));
    } finally {
      for (let next = model.early.get(model.nextSeqId); next; next = model.early.get(model.nextSeqId)) {
        model.early.delete(model.nextSeqId++);
        next();
      }
    }
    return { request_id, model_id };
  });
}

/** A sparse tensor can name a shape far larger than itself. */
const MAX_CELLS = 2 ** 22;

export function textTokens(input: ModelInputLike): number[] {
  if (input.chunks.some(({ type }) => type !== "encoded_text")) throw notImplemented("images or audio");
  return toTokens(input);
}

/** For each stored value of a checked tensor, its place in the dense form. */
export function cellsOf({ data, shape, sparse_crow_indices: rows, sparse_col_indices: columns }: Tensor): number[] {
  if (!rows || !columns) return Array.from({ length: data.length }, (_, i) => i);
  const [starts, indices, width] = [toNumbers(rows), toNumbers(columns), Number(shape?.[1])];
  return starts.slice(1).flatMap((end, row) => indices.slice(starts[row], end).map((column) => row * width + column));
}

export function densify(tensor: Tensor, fill: number): { shape: number[]; data: number[] } {
  const shape = toNumbers(tensor.shape ?? [tensor.data.length]);
  if (sizeOf(shape) > MAX_CELLS) throw new Refusal(400, `The local server takes tensors of up to ${MAX_CELLS} cells.`);
  const data = new Array<number>(sizeOf(shape)).fill(fill);
  for (const [i, cell] of cellsOf(tensor).entries()) data[cell] = Number(tensor.data[i]);
  return { shape, data };
}
