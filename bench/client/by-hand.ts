import { randomUUID } from "node:crypto";
import { type batch, DATUM_TOKENS, type Side } from "./inputs.js";
import { bytesField, join, numberField } from "./protobuf.js";

const PROTOBUF = "application/x-protobuf";
/** As many as fit the server's 5,000,000 bytes a request. */
const CHUNK = Math.floor(5e6 / (16 * DATUM_TOKENS));

const view = ({ buffer }: Int32Array | Float32Array): Uint8Array[] => [new Uint8Array(buffer)];
const text = (value: string): Uint8Array[] => [Buffer.from(value)];

function int64s(values: number[]): Int32Array {
  const halves = new Int32Array(2 * values.length);
  for (let i = 0; i < values.length; i++) halves[2 * i] = values[i] as number;
  return halves;
}

const tensor = (name: string, values: Int32Array | Float32Array, dtype: number): Uint8Array[] =>
  bytesField(2, [
    ...bytesField(1, text(name)),
    ...bytesField(2, [
      ...bytesField(1, view(values)),
      ...numberField(3, dtype),
      ...bytesField(
        4,
        numberField(0, DATUM_TOKENS).map((bytes) => bytes.subarray(1)),
      ),
    ]),
  ]);

const encode = (data: ReturnType<typeof batch>, seqId: number): Buffer =>
  join([
    ...bytesField(1, text("m")),
    ...numberField(2, seqId),
    ...data.flatMap(({ model_input, loss_fn_inputs }) =>
      bytesField(3, [
        ...bytesField(1, bytesField(1, bytesField(1, view(new Int32Array(model_input.chunks[0].tokens))))),
        ...tensor("target_tokens", int64s(loss_fn_inputs.target_tokens), 2),
        ...tensor("weights", new Float32Array(loss_fn_inputs.weights), 1),
      ]),
    ),
    ...bytesField(4, text("cross_entropy")),
  ]);

const ADAM = { learning_rate: 1e-4, beta1: 0.9, beta2: 0.95, eps: 1e-12, weight_decay: 0, grad_clip_norm: 0 };
const POLLED: Record<string, string> = {
  asample: "Sample",
  forward_backward: "ForwardBackward",
  optim_step: "OptimStep",
  create_model: "CreateModel",
};

export type Post = (route: string, body: object, headers: Record<string, string>) => Promise<Buffer>;

/** The same as tinkex's. `polled` is the route whose result a poll asks for. */
function headersFor(route: string, body: object, polled?: string): Record<string, string> {
  const binary = polled === "asample" || polled === "forward_backward";
  const headers: Record<string, string> = {
    "accept-encoding": "gzip",
    "x-api-key": "tml-bench",
    accept: binary ? `${PROTOBUF}, application/json` : "application/json",
    "user-agent": "bare/0.0.0.0",
    "content-type": body instanceof Uint8Array ? PROTOBUF : "application/json",
    "x-idempotency-key": randomUUID(),
  };
  if (route === "asample") headers["x-tinker-sampling-backpressure"] = "1";
  if (polled) {
    headers["x-tinker-request-type"] = POLLED[polled] as string;
    headers["x-tinker-request-iteration"] = "0";
  }
  return headers;
}

/** The flow of requests without an SDK. Results come back as bytes, and are given to `read`. */
export async function byHand(send: Post, trains: boolean, read: (bytes: Buffer) => unknown = () => {}): Promise<Side> {
  const post = (route: string, body: object, polled?: string): Promise<Buffer> =>
    send(route, body, headersFor(route, body, polled));
  const run = (route: string, body: object): Promise<unknown> =>
    post(route, body).then((reply) =>
      post("retrieve_future", { request_id: JSON.parse(`${reply}`).request_id, allow_metadata_only: true }, route).then(
        read,
      ),
    );

  for (const route of ["client/config", "client/dynamic_config", "create_session"]) await post(route, {});
  await (trains ? run("create_model", {}) : post("create_sampling_session", {}));
  let samples = 0;
  let seqId = 1;
  return {
    sample: (params) => run("asample", { sampling_session_id: "p", seq_id: samples++, ...params, type: "sample" }),
    step(data) {
      const results: Promise<unknown>[] = [];
      for (let i = 0; i < data.length; i += CHUNK) {
        results.push(run("forward_backward", encode(data.slice(i, i + CHUNK), seqId++)));
      }
      return Promise.all([
        ...results,
        run("optim_step", { adam_params: ADAM, model_id: "m", seq_id: seqId++, type: "optim_step" }),
      ]);
    },
  };
}

/** The sizes of tinkex's pools for submissions and for polls. */
export const poolSizes = (trains: boolean): [number, number] => (trains ? [5, 5] : [100, 50]);
