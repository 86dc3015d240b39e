import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf, misconfigured } from "../runtime/core/errors.js";
import { findMismatch } from "../runtime/core/validation.js";
import type { Usage } from "../runtime/session/workload.js";
import { type Answer, App, failure } from "./app.js";
import { Store } from "./disk/store.js";
import { type LocalServerOptions, OPTIONS } from "./options.js";
import { readBody } from "./request.js";

export type { Fault, FaultRequest, LocalServerOptions } from "./options.js";

const HOST = "127.0.0.1";
/** What a client on this machine connects to when the server listens on every address. */
const LOOPBACK_OF: Record<string, string> = { "0.0.0.0": HOST, "::": "::1" };

/** A running local server. It keeps the process alive until it is closed. */
export interface LocalServer extends AsyncDisposable {
  /** For a client's `baseUrl`. */
  readonly baseUrl: string;
  /** For a client's `apiKey`. */
  readonly apiKey: string;
  /** A copy of the token counts of the work that has succeeded so far. Work that was resent counts once. */
  readonly usage: Usage;
  /** Stops the server, cuts its connections, and frees its directory. */
  close(): Promise<void>;
}

/** Starts a Tinker-compatible server with the small real model `tinkex/tiny`. It is for testing, and is not an LLM. */
export async function startLocalServer(options: LocalServerOptions = {}): Promise<LocalServer> {
  const found = findMismatch(OPTIONS, options, "request");
  if (found) throw misconfigured(`options${found.at} ${found.problem}.`, { param: found.at.slice(1) || undefined });
  const { host = HOST, port = 0, apiKey = `tml-local-${randomUUID()}` } = options;
  const store = options.directory === undefined ? undefined : new Store(options.directory);
  const app = new App(apiKey, options, store);
  // The model blocks the thread while it computes. A connection must not count as idle because of that.
  const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
    serve(app, request, response).catch((error: unknown) => {
      // For example, a fault whose headers Node refuses. Once a reply has begun, only cutting it can show a failure.
      if (response.headersSent) response.destroy();
      else send(response, failure(error));
    });
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    store?.close();
    const wrong = ["EADDRINUSE", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "") ? "port" : "host";
    throw misconfigured(`The local server cannot listen on port ${port} of ${host}: ${messageOf(error)}.`, {
      param: wrong,
      hint: `Choose another ${wrong}.`,
    });
  });
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
      store?.close();
    });
  const bound = server.address() as AddressInfo;
  const address = LOOPBACK_OF[bound.address] ?? bound.address;
  return {
    baseUrl: `http://${bound.family === "IPv6" ? `[${address}]` : address}:${bound.port}`,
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
  const answer: Answer = await readBody(request, app.maxBodyBytes).then(
    (body) =>
      app.answer({ method, url: new URL(`http://${headers.host ?? HOST}${url}`), headers, body, signal: gone.signal }),
    failure,
  );
  send(response, answer);
}

function send(response: ServerResponse, answer: Answer): void {
  if (!answer) return void response.destroy();
  const { status, body, cut } = answer;
  response.writeHead(status, { ...answer.headers, ...(status !== 204 && { "content-length": body.length }) });
  if (cut) response.write(body.subarray(0, body.length >> 1), () => response.destroy());
  else response.end(body);
}
