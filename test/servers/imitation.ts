import { App } from "../../src/local/app.js";
import { decodeTrainingRequest } from "../../src/local/protobuf.js";

const json = (status, value) => ({
  status,
  headers: { "content-type": "application/json" },
  body: Buffer.from(JSON.stringify(value)),
});
const refuse = (status, detail) => json(status, { detail });
const NEW_ROUTES =
  /^(client\/dynamic_config|sessions\/.*\/finish|retrieve_futures|join_sampling_session|save_weights_external)$/;

/** The fields that a strict server of protocol level 0.25 does not know. */
const NEW_FIELDS =
  /"(optimizer_config|kind|display_name|topk_sample_logprobs|target_prompt_logprobs|prompt_alt_tokens_k|prompt_logprobs_last_n|record_stability_info)"/;

/** How open-source servers differ from the hosted one. `pass` hands a request, with changes, to the local server. */
export const QUIRKS = {
  async SkyRL({ route, body, text, binary }, pass) {
    if (route === "load_weights" && !body.model_id)
      return refuse(422, [{ loc: ["body", "model_id"], msg: "Field required" }]);
    if (binary && body.loss_fn === "dro") return refuse(422, "Unknown loss");
    if (route === "asample" && (!body.sampling_params.max_tokens || typeof body.sampling_params.stop === "string"))
      return refuse(422, "Bad sampling_params");
    const known =
      route === "asample"
        ? JSON.stringify(body, (key, value) => (NEW_FIELDS.test(`"${key}"`) ? undefined : value))
        : text;
    // Its sampler paths have no kind.
    const reply = await pass(
      known?.replace(/(tinker:\/\/[^/"]+)\/([^/"]+)"/, '$1/sampler_weights/$2"'),
      "application/json",
    );
    const { sample_sequence_ids, ...value } = JSON.parse(
      reply.body.toString().replace("/sampler_weights/", "/") || "{}",
    );
    if (value.error) return refuse(400, value.error);
    value.prompt_logprobs?.shift();
    return json(reply.status, value);
  },

  async TuFT({ route, body, text, binary }, pass) {
    if (route === "client/config") return json(200, { parallel_fwdbwd_chunks: false });
    if (route === "forward") return refuse(404, "Not Found");
    if (route === "forward_backward" && !binary) return refuse(415, "Protobuf only");
    if (NEW_FIELDS.test(text) || (route === "load_weights" && !body.model_id))
      return refuse(422, "Extra inputs are not permitted");
    if (binary && body.loss_fn === "gspo") return refuse(422, "Unsupported loss_fn");
    const reply = await pass();
    if (reply.status !== 200 || !reply.headers["content-type"].includes("json")) return reply;
    const { sample_sequence_ids, ...value } = JSON.parse(reply.body);
    if (value.error) return refuse(422, value.error);
    return json(value.request_id ? 202 : route.startsWith("create_") ? 201 : 200, { ...value, type: null });
  },

  "a JSON-only server"({ route, binary }, pass) {
    if (route === "client/config") return refuse(404, "Not Found");
    return binary
      ? refuse(422, [{ loc: ["body"], msg: "Input should be a valid dictionary" }])
      : pass(undefined, "application/json");
  },
};

/** The local server behind another server's habits, as a `fetch`. */
export function imitation(name) {
  const apiKey = "tml-imitation";
  const app = new App(apiKey, {});
  async function fetch(href, { method, headers, body: bytes, signal }) {
    const url = new URL(href);
    const route = url.pathname.replace("/api/v1/", "");
    const binary = headers["content-type"] === "application/x-protobuf";
    const text = binary || !bytes ? undefined : Buffer.from(bytes).toString();
    const body = binary ? decodeTrainingRequest(bytes) : text && JSON.parse(text);
    const pass = (changed, accept = headers.accept) =>
      app.answer({
        method,
        url,
        headers: { ...headers, accept },
        body: changed ? Buffer.from(changed) : (bytes ?? new Uint8Array()),
        signal,
      });
    const reply = NEW_ROUTES.test(route)
      ? refuse(404, "Not Found")
      : await QUIRKS[name]({ route, body, text, binary }, pass);
    return new Response(reply.status === 204 ? null : reply.body, reply);
  }
  return { baseUrl: "http://127.0.0.1:1", apiKey, fetch };
}
