import type { ApiClient, CallOptions, Schemas } from "../../generated/client.js";
import * as api from "../../generated/endpoints.js";
import { byCursor, byOffset, pageSize, slice } from "./paging.js";
import type * as Params from "./params.js";

export type Endpoint<Request, Reply> = (client: ApiClient, request: Request, options: CallOptions) => Promise<Reply>;

/** Makes one request of a list. Each is a call of its own, so a list that is left half read holds nothing. */
export type Ask = <Request, Reply>(endpoint: Endpoint<Request, Reply>, request: NoInfer<Request>) => Promise<Reply>;

type Checkpoints = AsyncIterable<Schemas["Checkpoint"]>;

const pathOf = (checkpoint: Schemas["Checkpoint"]): string => checkpoint.tinker_path;

export function trainingRuns(ask: Ask, params: Params.ListTrainingRunsParams): AsyncIterable<Schemas["TrainingRun"]> {
  const page = async (offset: number) => {
    const reply = await ask(api.listTrainingRuns, { ...params, limit: pageSize(params.limit), offset });
    return { items: reply.training_runs, total: reply.cursor.total_count };
  };
  return slice(
    byOffset(page, (run) => run.training_run_id, params.offset),
    params.limit,
  );
}

export function checkpoints(ask: Ask, { training_run_id, limit, offset }: Params.ListCheckpointsParams): Checkpoints {
  if (training_run_id === undefined) {
    const page = async (offset: number) => {
      const reply = await ask(api.listUserCheckpoints, { limit: pageSize(limit), offset });
      return { items: reply.checkpoints, total: reply.cursor?.total_count };
    };
    return slice(byOffset(page, pathOf, offset), limit);
  }
  // Most servers give a run's list whole and know no offset, so one is sent only after a cursor has said there is more.
  const page = async (offset: number) => {
    const reply = await ask(api.listCheckpoints, { training_run_id, offset: offset || undefined });
    return { items: reply.checkpoints, total: reply.cursor?.total_count ?? reply.checkpoints.length };
  };
  return slice(byOffset(page, pathOf), limit, offset);
}

export function matchingCheckpoints(ask: Ask, params: Params.SearchCheckpointsParams): Checkpoints {
  const page = async (cursor: Schemas["CheckpointCursor"] | undefined) => {
    const reply = await ask(api.searchCheckpoints, { ...params, limit: pageSize(params.limit), cursor });
    return { items: reply.checkpoints, next: reply.next_cursor };
  };
  return slice(byCursor(page, pathOf), params.limit);
}

export function sessions(ask: Ask, params: Params.ListSessionsParams): AsyncIterable<string> {
  const page = async (offset: number) => ({
    items: (await ask(api.listSessions, { ...params, limit: pageSize(params.limit), offset })).sessions,
  });
  return slice(byOffset(page, String, params.offset), params.limit);
}

export function matchingSessions(
  ask: Ask,
  params: Params.SearchSessionsParams,
): AsyncIterable<Schemas["SessionSummary"]> {
  const page = async (cursor: Schemas["SessionCursor"] | undefined) => {
    const reply = await ask(api.searchSessions, { ...params, limit: pageSize(params.limit), cursor });
    return { items: reply.sessions, next: reply.next_cursor };
  };
  return slice(
    byCursor(page, (session) => session.session_id),
    params.limit,
  );
}
