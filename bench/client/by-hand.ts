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

export type Post = (route: string, body: object) => Promise<Buffer>;

/** The flow of requests without an SDK. Results come back as bytes, and are given to `read`. */
export async function byHand(post: Post, trains: boolean, read: (bytes: Buffer) => unknown = () => {}): Promise<Side> {
  const run = (route: string, body: object): Promise<unknown> =>
    post(route, body).then((reply) =>
      post("retrieve_future", { request_id: JSON.parse(`${reply}`).request_id }).then(read),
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
      return Promise.all([...results, run("optim_step", { model_id: "m", seq_id: seqId++ })]);
    },
  };
}

export const headersFor = (body: object): Record<string, string> => ({
  "x-api-key": "tml-bench",
  accept: PROTOBUF,
  "content-type": body instanceof Uint8Array ? PROTOBUF : "application/json",
});

/** The sizes of tinkex's pools for submissions and for polls. */
export const poolSizes = (trains: boolean): [number, number] => (trains ? [5, 5] : [100, 50]);
