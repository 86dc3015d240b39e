import { Refusal } from "../refusal.js";
import type { State } from "../state/state.js";
import type { Handlers } from "./handlers.js";

const HOLD_MS = 20_000;
const LARGE_RESULT_BYTES = 2 ** 20;

export const futureRoutes = (state: State): Handlers => ({
  async retrieveFuture({ request_id, allow_metadata_only }, { acceptsProtobuf, signal }) {
    const { futures } = state;
    const outcome = await futures.hold(HOLD_MS, signal, () => futures.outcome(request_id));
    if (!outcome) throw new Refusal(408, "Still pending.", futures.paused ?? { queue_state: "active" });
    const bytes = acceptsProtobuf ? outcome.protobuf?.() : undefined;
    if (allow_metadata_only && bytes && bytes.length > LARGE_RESULT_BYTES) {
      return { status: "complete_metadata", response_payload_size: bytes.length };
    }
    futures.markRead(request_id);
    return bytes ?? { ...outcome.json };
  },

  async retrieveFutures({ target, prev_cursor = 0, timeout, retrieved_request_ids = [] }, { signal }) {
    const { futures } = state;
    const { notices } = state.sampler(target.sampling_session_id);
    const clone = target.cloned_sampler_id ?? 0;
    const own = notices.get(clone) ?? { cursor: 0, ids: [] };
    notices.set(clone, own);
    own.cursor += own.ids.splice(0, prev_cursor - own.cursor).length;
    for (const id of retrieved_request_ids) futures.drop(id);
    const ids = await futures.hold(Math.min(HOLD_MS, (timeout ?? Infinity) * 1000), signal, () =>
      own.ids.length > 0 ? own.ids : undefined,
    );
    return {
      cursor: own.cursor + (ids?.length ?? 0),
      completions: (ids ?? []).map((request_id) => ({
        state: futures.hasFailed(request_id) ? "failed" : "finished",
        request_id,
      })),
    };
  },

  cancelFuture({ request_id }) {
    if (!request_id.includes(":sample:")) throw new Refusal(400, "Only samples can be cancelled.");
    state.futures.drop(request_id);
  },
});
