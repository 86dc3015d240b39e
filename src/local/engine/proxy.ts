// The only way in to the engine, which checks no key. It passes on the requests that have this server's key.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { request as forward, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { messageOf } from "../../runtime/core/errors.js";
import { disconnectSignal, keyDigest, Refusal, readBody } from "../../runtime/http/server.js";
import type { Engine } from "./process.js";

/** Clients do not retry this status, and a training loop does not blame it on an episode. */
const ENGINE_GONE = 424;
/** A request fails a moment before the process is known to have ended. */
const EXIT_WAIT_MS = 5000;

export interface ProxySettings {
  apiKey: string;
  maxBodyBytes: number;
  /** The reply to `get_server_capabilities`, where SkyRL's own states no length limit. */
  capabilities: object;
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

export function proxyTo(engine: Engine, { apiKey, maxBodyBytes, capabilities }: ProxySettings): RequestListener {
  const key = keyDigest(apiKey);
  /** Clients follow a download's link without their key, so each link gets a secret of its own. */
  const links = new Set<string>();

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url: path = "/", headers } = request;
    const isOpen = method === "GET" && (path === "/api/v1/healthz" || links.has(path));
    if (!isOpen && keyDigest(String(headers["x-api-key"] ?? "")) !== key) {
      throw new Refusal(401, "The API key is not this server's.");
    }
    if (path === "/api/v1/get_server_capabilities") return sendJson(response, 200, capabilities);
    const signal = disconnectSignal(response);
    const body = await readBody(request, maxBodyBytes);
    const sent = forward({ socketPath: engine.socket, method, path, headers, signal, agent: false }).end(body);
    const [reply] = (await once(sent, "response").catch(async (error: unknown) => {
      const ending = await Promise.race([engine.ended, setTimeout(EXIT_WAIT_MS, undefined, { signal, ref: false })]);
      throw ending ? new Refusal(ENGINE_GONE, ending.message) : error;
    })) as [IncomingMessage];
    const { connection, location, ...replyHeaders } = reply.headers;
    const link = location && new URL(`?secret=${randomUUID()}`, location);
    if (link) links.add(link.pathname + link.search);
    response.writeHead(reply.statusCode as number, { ...replyHeaders, ...(link && { location: link.href }) });
    await pipeline(reply, response);
  }

  return (request, response) =>
    serve(request, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else if (error instanceof Refusal) sendJson(response, error.status, error.body);
      else sendJson(response, 502, { detail: messageOf(error) });
    });
}
