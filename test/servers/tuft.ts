import { App } from "../../src/local/app.js";
import { CONTEXT_LENGTH, Trainer } from "../../src/local/model/index.js";
import { pathOf } from "../../src/local/state/checkpoints.js";
import { json, NEW_FIELDS, ORDERED, redirect, refuse, resultOf, settled } from "./replies.js";

const MISSING = /^(forward|copy_weights|.*\/search|.*\/external_weights_urls|billing\/.*|audit|auth\/.*)$/;
const CRASH = { status: 500, headers: { "content-type": "text/plain" }, body: Buffer.from("Internal Server Error") };

/** TuFT, which keeps nothing across a restart unless `persistence` is on. */
export function tuft(server, { persistence = false }) {
  let modelsCreated = 0;
  /** For each model, the requests since its last checkpoint. */
  const unsaved = new Map();
  const undone = new Set();

  function checkpointRoute({ method }, run, rest) {
    const { checkpoints } = server.app.state;
    if (rest.endsWith("/ttl")) return refuse(405, "Method Not Allowed");
    // The checkpoints of one name share a folder, whatever their kind.
    const name = rest.replace(/^(sampler_)?weights\//, "").split("/")[0];
    const folder = checkpoints.all().filter((entry) => entry.run === run && entry.name === name);
    if (folder.length === 0) return CRASH;
    if (rest.endsWith("/archive")) return redirect(`file:///checkpoints/${run}/${name}`);
    if (method !== "DELETE") return undefined;
    if (rest.endsWith("/publish")) return CRASH;
    for (const entry of folder) checkpoints.delete(pathOf(entry));
    return { status: 204, headers: {}, body: Buffer.alloc(0) };
  }

  /** The reply to a request that does not reach the local server. */
  function intercept(request) {
    const { route, body = {}, binary } = request;
    const { state } = server.app;
    if (route === "client/config") return json(200, { parallel_fwdbwd_chunks: false });
    if (route === "retrieve_future" && undone.has(body.request_id))
      return refuse(410, "Server restored from checkpoint a. Operations after this checkpoint need to be retried.");
    if (MISSING.test(route)) return refuse(404, "Not Found");
    if (route === "forward_backward" && !binary) return refuse(415, "Protobuf only");
    const unknown = [...NEW_FIELDS, ...(route.startsWith("save_") ? ["user_metadata"] : [])].find((key) => key in body);
    if (unknown) return refuse(422, [{ loc: ["body", unknown], msg: "Extra inputs are not permitted" }]);
    if (route === "load_weights" && !body.model_id) return refuse(400, "Missing model_id");
    if (body.loss_fn === "gspo") return refuse(422, "Invalid protobuf request: Unsupported loss_fn: 'gspo'");
    if (body.session_id && !state.sessions.has(body.session_id))
      return refuse(404, `Session ${body.session_id} not found.`);
    if (route === "get_server_capabilities") {
      const model = {
        model_name: server.baseModel,
        max_context_length: CONTEXT_LENGTH,
        capabilities: ["training", "sampling"],
      };
      return json(200, { supported_models: [model] });
    }
    if (route === "unload_model") {
      // The run goes with its model, and its checkpoints can no longer be found.
      for (const entry of state.checkpoints.all())
        if (entry.run === body.model_id) state.checkpoints.delete(pathOf(entry));
    }
    const [, run, rest] = /^training_runs\/([^/]+)\/checkpoints\/(.+)$/.exec(route) ?? [];
    return run && checkpointRoute(request, decodeURIComponent(run), rest);
  }

  /** An operation runs only if it has the next number, and only success advances that number. */
  async function operate(route, { model_id, seq_id }, pass) {
    const { state } = server.app;
    const model = state.models.get(model_id);
    if (!model) return settled(state, { error: `Unknown model: ${model_id}`, status: 404 });
    if (seq_id !== model.nextSeqId)
      return settled(state, { error: `Sequence conflict: expected ${model.nextSeqId}, got ${seq_id}.`, status: 409 });
    const reply = await pass();
    if (reply.status !== 200 || state.futures.hasFailed(`${model_id}:${seq_id}`)) model.nextSeqId = seq_id;
    unsaved.set(
      model_id,
      route === "save_weights" ? [] : [...(unsaved.get(model_id) ?? []), resultOf(reply)?.request_id],
    );
    return reply;
  }

  /** It ignores the LoRA seed, so every model starts from other weights. */
  const reseeded = (body) => JSON.stringify({ ...body, lora_config: { ...body.lora_config, seed: modelsCreated++ } });

  return {
    idOf: (kind, n) => kind === "model" && `${String(n).padStart(8, "0")}-0000-4000-8000-000000000000`,

    async answer(request, pass) {
      const { route, body } = request;
      const early = intercept(request);
      if (early) return early;
      const reply = await (ORDERED.test(route)
        ? operate(route, body, pass)
        : pass({ text: route === "create_model" ? reseeded(body) : undefined }));
      if (reply.status === 404 && /^(weights_info|training_runs\/[^/]+)$/.test(route)) return CRASH;
      const result = resultOf(reply);
      if (!result) return reply;
      const { sample_sequence_ids, ...value } = result;
      if (value.error) return refuse(value.status ?? 422, `Failed to retrieve future: ${value.error}`);
      return json(value.request_id ? 202 : route.startsWith("create_") ? 201 : 200, { ...value, type: null });
    },

    restart() {
      if (!persistence) {
        server.app = new App(server.apiKey, {});
        return;
      }
      const { models, checkpoints } = server.app.state;
      for (const [id, model] of models) {
        for (const request of unsaved.get(id) ?? []) undone.add(request);
        const last = checkpoints.all().findLast(({ run, kind }) => run === id && kind === "weights");
        model.trainer = last ? Trainer.restore(last.adapter, last.optimizer) : new Trainer(model.trainer.config);
      }
    },
  };
}
