import { randomUUID } from "node:crypto";
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import { CONTEXT_LENGTH } from "../model/index.js";
import type { LocalServerOptions } from "../options.js";
import { found } from "../refusal.js";
import type { State } from "../state/state.js";
import { type Handlers, pageOf } from "./handlers.js";

export const sessionRoutes = (state: State, options: LocalServerOptions): Handlers => ({
  checkHealth: () => ({ status: "ok" }),
  getClientConfig: () => ({ ...options.config }),
  getDynamicConfig: () => ({ ...options.dynamicConfig }),
  sendTelemetry: () => ({ status: "accepted" }),

  getServerCapabilities: () => ({
    supported_models: [
      { model_name: TINY_MODEL, max_context_length: CONTEXT_LENGTH, trainable: true, sampleable: true },
    ],
  }),

  createSession(request) {
    const id = randomUUID();
    state.sessions.set(id, { id, request });
    return { session_id: id, type: "create_session" };
  },

  sessionHeartbeat({ session_id }) {
    state.session(session_id);
    return { type: "session_heartbeat" };
  },

  finishSession({ session_id, reason }) {
    const session = found(state.sessions.get(session_id), `session ${session_id}`);
    session.finished ??= reason.type;
    // Nothing can use these weights again.
    for (const [id, model] of state.models) if (model.session === session) state.models.delete(id);
    for (const sampler of state.samplers.values())
      if (sampler.session === session) sampler.weights = { adapter: undefined };
  },

  listSessions: (query) => ({ sessions: pageOf([...state.sessions.keys()].reverse(), query, 20).items }),

  getSession({ session_id }) {
    const session = found(state.sessions.get(session_id), `session ${session_id}`);
    const idsIn = (all: Map<string, { session: unknown }>): string[] =>
      [...all].flatMap(([id, item]) => (item.session === session ? id : []));
    const labels = Object.entries(session.request.user_metadata).map(([key, value]) => [
      key,
      typeof value === "string" ? value : JSON.stringify(value),
    ]);
    return {
      training_run_ids: idsIn(state.runs),
      sampler_ids: idsIn(state.samplers),
      user_metadata: Object.fromEntries(labels),
      display_name: session.request.display_name ?? null,
    };
  },
});
