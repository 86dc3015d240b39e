import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { checkServerOptions, disconnectSignal, listen, readBody } from "../runtime/http/server.js";
import type { Usage } from "../runtime/session/workload.js";
import { type Answer, App, failure } from "./app.js";
import { Store } from "./disk/store.js";
import { type LocalServerOptions, OPTIONS } from "./options.js";

export type { Fault, FaultRequest, LocalServerOptions } from "./options.js";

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
  checkServerOptions(OPTIONS, options);
  const { apiKey = `tml-local-${randomUUID()}` } = options;
  const store = options.directory === undefined ? undefined : new Store(options.directory);
  const app = new App(apiKey, options, store);
  const server = await listen("The local server", options, (request, response) => {
    serve(app, request, response).catch((error: unknown) => {
      // For example, a fault whose headers Node refuses. Once a reply has begun, only cutting it can show a failure.
      if (response.headersSent) response.destroy();
      else send(response, failure(error));
    });
  }).catch((error: unknown) => {
    store?.close();
    throw error;
  });
  const close = async (): Promise<void> => {
    const closing = server.close();
    store?.close();
    await closing;
  };
  return {
    baseUrl: server.origin,
    apiKey,
    get usage() {
      return { ...app.state.usage };
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

async function serve(app: App, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const signal = disconnectSignal(response);
  const { method = "GET", url = "/" } = request;
  const headers = request.headers as Record<string, string | undefined>;
  const answer: Answer = await readBody(request, app.maxBodyBytes).then(
    (body) =>
      app.answer({ method, url: new URL(`http://${headers.host ?? "localhost"}${url}`), headers, body, signal }),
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
