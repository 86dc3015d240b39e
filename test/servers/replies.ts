import { randomUUID } from "node:crypto";

export const json = (status, value) => ({
  status,
  headers: { "content-type": "application/json" },
  body: Buffer.from(JSON.stringify(value)),
});

export const refuse = (status, detail) => json(status, { detail });

export const redirect = (location) => ({ status: 302, headers: { location }, body: Buffer.alloc(0) });

/** The JSON of a successful reply, or undefined for any other. */
export const resultOf = (reply) =>
  reply.status === 200 && reply.headers["content-type"]?.includes("json") ? JSON.parse(reply.body) : undefined;

/** Accepts a request whose work is over already, with `result` as what a poll finds. */
export function settled(state, result) {
  const request_id = randomUUID();
  state.futures.accept(request_id, () => ({ json: result }))();
  return json(200, { request_id });
}

/** The routes whose requests carry a model's `seq_id`. */
export const ORDERED = /^(forward|forward_backward|optim_step|load_weights|save_weights|save_weights_for_sampler)$/;

/** The fields that a server of protocol level 0.25 does not know. */
export const NEW_FIELDS = [
  "optimizer_config",
  "kind",
  "display_name",
  "topk_sample_logprobs",
  "target_prompt_logprobs",
  "prompt_alt_tokens_k",
  "prompt_logprobs_last_n",
  "record_stability_info",
];
