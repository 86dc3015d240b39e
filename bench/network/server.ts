import type { IncomingMessage, ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import { buffer } from "node:stream/consumers";
import { encodeTrainingResult } from "../../src/local/protobuf.js";
import { DATUM_TOKENS } from "../client/inputs.js";

/** A token takes this many bytes in a request, which gives the number of datums without decoding them. */
const BYTES_PER_TOKEN = 16;

const outputs = new Map<number, Uint8Array>();

function outputOf(datums: number): Uint8Array {
  const logprobs = { data: Array(DATUM_TOKENS).fill(-1), dtype: "float32" as const, shape: [DATUM_TOKENS] };
  const result = { loss_fn_output_type: "ArrayRecord", loss_fn_outputs: Array(datums).fill({ logprobs }) };
  const bytes = outputs.get(datums) ?? encodeTrainingResult({ ...result, metrics: { "loss:sum": 1 } });
  outputs.set(datums, bytes);
  return bytes;
}

function answer(route: string | undefined, body: Buffer): object {
  if (route === "forward_backward")
    return { request_id: `${Math.floor(body.length / BYTES_PER_TOKEN / DATUM_TOKENS)}` };
  const datums = route === "retrieve_future" ? Number(JSON.parse(`${body}`).request_id) : 0;
  if (datums) return outputOf(datums);
  // Clients ignore the fields that they do not expect, so one reply serves all other routes.
  const sequences = [{ stop_reason: "length", tokens: [1], logprobs: [-1] }];
  return { session_id: "s", sampling_session_id: "p", request_id: "r", model_id: "m", sequences };
}

/** Answers at once, so that the time of a call is that of the network and the client. */
export function listener(
  request: IncomingMessage | Http2ServerRequest,
  response: ServerResponse | Http2ServerResponse,
): void {
  buffer(request).then(
    (body) => {
      const value = answer(request.url?.split("/").at(-1), body);
      const binary = value instanceof Uint8Array;
      response.setHeader("content-type", binary ? "application/x-protobuf" : "application/json");
      response.end(binary ? value : Buffer.from(JSON.stringify(value)));
    },
    // The client has closed with a background request still on its way.
    () => {},
  );
}
