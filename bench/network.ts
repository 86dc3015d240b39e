// Wall time over HTTP/2 and HTTP/1.1, both with TLS, through a relay. The argument is the round trip in milliseconds.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { createSecureServer } from "node:http2";
import { createServer } from "node:https";
import type { AddressInfo, Server } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { generate } from "selfsigned";
import { createRelay } from "./network/relay.js";
import { listener } from "./network/server.js";
import { header, OUT, row } from "./support.js";

const ROUND_TRIP_MS = Number(process.argv[2] ?? 100);
if (!(ROUND_TRIP_MS > 0)) throw new Error("The argument is the round trip in milliseconds, such as 100.");

const { cert, private: key } = await generate(undefined, {
  algorithm: "sha256",
  extensions: [{ name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] }],
});
const authority = join(OUT, "network.pem");
await mkdir(OUT, { recursive: true });
await writeFile(authority, cert);

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return (server.address() as AddressInfo).port;
}

/** The client is a process of its own, because Node reads NODE_EXTRA_CA_CERTS only as it starts. */
async function measure(server: Server): Promise<Record<string, number>> {
  const port = await listen(createRelay(await listen(server), ROUND_TRIP_MS));
  const args = [...process.execArgv, join(import.meta.dirname, "network/client.ts"), `https://127.0.0.1:${port}`];
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: authority };
  return JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout);
}

const http2 = await measure(createSecureServer({ cert, key, allowHTTP1: true, maxSessionMemory: 256 }, listener));
const http1 = await measure(createServer({ cert, key, keepAliveTimeout: 60_000 }, listener));

header(`With a round trip of ${ROUND_TRIP_MS} ms`, "HTTP/2", "HTTP/1.1", "Ratio");
for (const [work, ms] of Object.entries(http2)) {
  const other = http1[work] ?? Number.NaN;
  row(work, `${Math.round(ms)} ms`, `${Math.round(other)} ms`, (ms / other).toFixed(2));
}
