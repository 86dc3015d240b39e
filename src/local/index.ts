import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf, misconfigured } from "../runtime/errors.js";
import { findMismatch } from "../runtime/schema.js";
import { type Answer, App, failure } from "./app.js";
import { type LocalServerOptions, OPTIONS } from "./options.js";
import { Refusal } from "./refusal.js";
import type { LocalUsage } from "./state/usage.js";

export type { Fault, FaultRequest, LocalServerOptions } from "./options.js";
export type { LocalUsage } from "./state/usage.js";

const HOST = "127.0.0.1";
const LARGEST_BODY = 64 * 2 ** 20;

/** A running local server. It keeps the process alive until it is closed. */
export interface LocalServer extends AsyncDisposable {
  /** For a client's `baseUrl`. */
  readonly baseUrl: string;
  /** For a client's `apiKey`. */
  readonly apiKey: string;
  /** The tokens that it has processed so far. Each read gives a new copy. */
  readonly usage: LocalUsage;
  /** Stops the server and cuts its connections. */
  close(): Promise<void>;
}

/** Starts a Tinker-compatible server on loopback, with the small real model `tinkex/tiny`. It is for testing, and is not an LLM. */
export async function startLocalServer(options: LocalServerOptions = {}): Promise<LocalServer> {
  const found = findMismatch(OPTIONS, options, "request");
  if (found) throw misconfigured(`options${found.at} ${found.problem}.`);
  if (options.faults !== undefined && typeof options.faults !== "function")
    throw misconfigured("options.faults has to be a function.");
  const { port = 0, apiKey = `tml-local-${randomUUID()}` } = options;
  const app = new App(apiKey, options);
  // The model blocks the thread while it computes. A connection must not count as idle because of that.
  const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
    serve(app, request, response).catch(() => response.destroy());
  });
  await once(server.listen(port, HOST), "listening").catch((error: unknown) => {
    throw misconfigured(`The local server cannot listen on port ${port}: ${messageOf(error)}. Choose another port.`);
  });
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
    });
  return {
    baseUrl: `http://${HOST}:${(server.address() as AddressInfo).port}`,
    apiKey,
    get usage() {
      return { ...app.state.usage };
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

async function serve(app: App, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const gone = new AbortController();
  response.once("close", () => response.writableFinished || gone.abort());
  const { method = "GET", url = "/" } = request;
  const headers = request.headers as Record<string, string | undefined>;
  const answer: Answer = await readBody(request).then(
    (body) =>
      app.answer({ method, url: new URL(`http://${headers.host ?? HOST}${url}`), headers, body, signal: gone.signal }),
    failure,
  );
  if (!answer) return void response.destroy();
  const { status, body, cut } = answer;
  response.writeHead(status, { ...answer.headers, ...(status !== 204 && { "content-length": body.length }) });
  if (cut) response.write(body.subarray(0, body.length >> 1), () => response.destroy());
  else response.end(body);
}

async function readBody(request: IncomingMessage): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  let size = 0;
  const assertFits = (bytes: number): void => {
    if (bytes <= LARGEST_BODY) return;
    // The rest is thrown away unread. Cutting the connection would hide the refusal from the client.
    setImmediate(() => request.resume());
    throw new Refusal(413, `The local server takes bodies of up to ${LARGEST_BODY} bytes.`);
  };
  assertFits(Number(request.headers["content-length"] ?? 0));
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    assertFits(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
