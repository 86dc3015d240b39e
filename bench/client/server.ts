// Answers at once, from replies made in advance. With `hold`, it speaks HTTP/2 and holds polls until that many samples
// have been submitted.
import { createHash } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import type { AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";
import { DATUM_TOKENS, SEQUENCE_TOKENS, SEQUENCES } from "./inputs.js";
import { bytesField, join, numberField } from "./protobuf.js";

export interface ServerOptions {
  /** Sum up the requests, in a way that does not depend on their order. */
  digest?: boolean;
  hold?: { samples: number; key: string; cert: string };
}

export interface ServerStats {
  mostSockets: number;
  digest: number;
}

const { digest, hold }: ServerOptions = JSON.parse(process.argv[2] ?? "{}");
const stats: ServerStats = { mostSockets: 0, digest: 0 };

const view = ({ buffer }: Int32Array | Float32Array | BigInt64Array): Uint8Array[] => [new Uint8Array(buffer)];
const logprobs = (length: number): Uint8Array[] => view(Float32Array.from({ length }, (_, i) => -(i % 997) / 101));
const SEQUENCE = bytesField(1, [
  ...bytesField(2, view(Int32Array.from({ length: SEQUENCE_TOKENS }, (_, i) => (i * 104_729) % 150_000))),
  ...bytesField(3, logprobs(SEQUENCE_TOKENS)),
]);
const SAMPLE = join(Array(SEQUENCES).fill(SEQUENCE).flat());

/** Without this metric the client would suspect that a result was cut short, and read it again. Its value is left at 0. */
const LOSS = bytesField(3, bytesField(1, [Buffer.from("loss:sum")]));

const outputs = new Map<number, Buffer>();
function output(datums: number): Buffer {
  const made = outputs.get(datums);
  if (made) return made;
  const offsets = BigInt64Array.from({ length: datums + 1 }, (_, i) => BigInt(i * DATUM_TOKENS * 4));
  const tensor = [
    ...bytesField(1, logprobs(datums * DATUM_TOKENS)),
    ...bytesField(2, view(offsets)),
    ...numberField(3, 1),
  ];
  const field = bytesField(2, [...bytesField(1, [Buffer.from("logprobs")]), ...bytesField(2, tensor)]);
  outputs.set(datums, join([...bytesField(2, [...field, ...numberField(3, datums)]), ...LOSS]));
  return output(datums);
}

let samples = 0;
let release = (): void => {};
const released = hold && new Promise<void>((resolve) => (release = resolve)).then(() => setTimeout(1000));

async function answer(route: string, body: Buffer): Promise<object> {
  switch (route) {
    case "client/config":
      return hold ? { sample_max_concurrent_requests: hold.samples } : {};
    case "create_session":
      return { session_id: "s" };
    case "create_sampling_session":
      return { sampling_session_id: "p" };
    case "asample":
      if (++samples === hold?.samples) release();
      return { request_id: `sample:${samples}` };
    case "forward_backward":
      return { request_id: `pass:${Math.floor(body.length / (16 * DATUM_TOKENS))}` };
    case "retrieve_future": {
      const [kind, datums] = JSON.parse(`${body}`).request_id.split(":");
      if (kind !== "sample") return kind === "pass" ? output(Number(datums)) : { model_id: "m" };
      await released;
      return SAMPLE;
    }
    default:
      return { request_id: "other" };
  }
}

const MEASURED = ["asample", "forward_backward", "optim_step", "retrieve_future"];
/** These differ by their nature. */
const UNCOMPARED = ["host", "user-agent", "x-idempotency-key"];

function digestOf(headers: object, body: Buffer): number {
  const lines = Object.entries(headers).map(([name, value]) =>
    UNCOMPARED.includes(name) ? name : `${name}: ${value}`,
  );
  return createHash("sha1").update(lines.sort().join()).update(body).digest().readUInt32BE();
}

function listener(request: IncomingMessage | Http2ServerRequest, response: ServerResponse | Http2ServerResponse): void {
  const chunks: Buffer[] = [];
  request.on("data", (chunk: Buffer) => chunks.push(chunk));
  request.on("end", async () => {
    const [route, body] = [`${request.url}`.replace("/api/v1/", ""), Buffer.concat(chunks)];
    if (digest && MEASURED.includes(route)) stats.digest += digestOf(request.headers, body);
    const value = await answer(route, body);
    const binary = value instanceof Uint8Array;
    response.setHeader("content-type", binary ? "application/x-protobuf" : "application/json");
    response.end(binary ? value : Buffer.from(JSON.stringify(value)));
  });
}

const server = hold
  ? createSecureServer({ ...hold, allowHTTP1: true }, listener)
  : createServer({ keepAliveTimeout: 600_000 }, listener);
let sockets = 0;
server.on("connection", (socket) => {
  stats.mostSockets = Math.max(stats.mostSockets, ++sockets);
  socket.on("close", () => sockets--);
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () =>
  process.send?.(`${hold ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`),
);
process.on("message", () => process.send?.(stats));
process.on("disconnect", () => process.exit());
