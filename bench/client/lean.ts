// What is left of tinkex without its layers, queues and retries: openapi-fetch on undici, one look at every number that
// is sent, and results turned into arrays.
import createClient from "openapi-fetch";
import { Pool } from "undici";
import { byHand, type Post, poolSizes } from "./by-hand.js";
import { DATUM_TOKENS, SEQUENCE_TOKENS } from "./inputs.js";
import { work } from "./work.js";

class PlainRequest {
  constructor(
    readonly url: string,
    readonly init: { body: string | Uint8Array },
  ) {}
}

function check(values: number[]): void {
  for (const value of values) if (!(value >= 0 && value < 2 ** 31)) throw new Error("A value is out of range.");
}

/** Makes as many numbers as the result holds, without parsing it. */
function read(bytes: Buffer, length: number): number[][] {
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  return Array.from({ length: bytes.length / 4 / length }, (_, row) => {
    const values = new Array<number>(length);
    for (let i = 0; i < length; i++) values[i] = view.getFloat32(4 * (row * length + i), true);
    return values;
  });
}

await work(async (baseUrl, trains) => {
  const [submissions, polls] = poolSizes(trains).map((connections) => new Pool(baseUrl, { connections }));
  const client = createClient<Record<string, { post: object }>>({
    Request: PlainRequest as never,
    bodySerializer: (body: unknown) => (body instanceof Uint8Array ? body : JSON.stringify(body)),
  });
  const post: Post = (route, body, headers) =>
    new Promise((resolve, reject) => {
      const pool = route === "retrieve_future" ? polls : submissions;
      const fetch = ({ url: path, init }: PlainRequest): object => {
        const chunks: Buffer[] = [];
        pool?.dispatch(
          { path, method: "POST", headers, body: init.body },
          {
            onRequestStart: () => {},
            onResponseData: (_, chunk) => chunks.push(chunk),
            onResponseEnd: () => resolve(Buffer.concat(chunks)),
            onResponseError: (_, error) => reject(error),
          },
        );
        return { ok: true, status: 204, headers: new Map() };
      };
      client.POST(`/api/v1/${route}`, { body, fetch } as never).catch(reject);
    });
  const side = await byHand(post, trains, (bytes) => read(bytes, trains ? DATUM_TOKENS : SEQUENCE_TOKENS));
  return {
    sample(params) {
      for (const { tokens } of params.prompt.chunks) check(tokens);
      return side.sample(params);
    },
    step(data) {
      for (const { model_input, loss_fn_inputs } of data) {
        for (const values of [model_input.chunks[0].tokens, ...Object.values(loss_fn_inputs)]) check(values);
      }
      return side.step(data);
    },
  };
});
