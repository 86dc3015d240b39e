import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { Config } from "../../core/config.js";

/** A request for a signed URL. It carries the given headers and no others. */
export interface Outgoing {
  method: "GET" | "PUT";
  url: URL;
  headers: Record<string, string>;
  body?: AsyncIterable<Uint8Array> | undefined;
  /** Has to abort at the latest when the reply is done with, which closes the connection. */
  signal: AbortSignal;
}

/** A reply whose body is still on its way. If it has a `content-encoding`, that has been undone. */
export interface Incoming {
  status: number;
  headers: Record<string, string>;
  body: AsyncIterable<Uint8Array>;
}

/** Sends past the client's layers and pools, which add credentials and hold a whole reply in memory. */
export const send = (config: Config, request: Outgoing): Promise<Incoming> =>
  config.fetch ? byFetch(config.fetch, request) : byOwnConnection(config, request);

async function byFetch(fetch: NonNullable<Config["fetch"]>, { url, body, ...init }: Outgoing): Promise<Incoming> {
  // Unless it is told that no redirect and no prompt can follow, fetch keeps all of a body so as to send it again.
  const manner: RequestInit = body ? { body, duplex: "half", redirect: "error", window: null } : { redirect: "manual" };
  const response = await fetch(url.href, { ...init, ...manner });
  return { status: response.status, headers: Object.fromEntries(response.headers), body: chunksOf(response) };
}

/** Holds on to the response. Once that is garbage, Node cancels its unread body, which then reads as an empty file. */
async function* chunksOf(response: Response): AsyncGenerator<Uint8Array> {
  yield* response.body ?? [];
}

async function byOwnConnection({ proxyFor }: Config, request: Outgoing): Promise<Incoming> {
  const { method, url, body, signal } = request;
  // All of undici, unlike in the pools: only its index gives a client `request`.
  const [{ Client }, { openSocket, requestTarget }] = await Promise.all([
    import("undici"),
    import("../../http/pool/socket.js"),
  ]);
  signal.throwIfAborted();
  const route = { origin: new URL(url.origin), proxy: proxyFor(url) };
  const client = new Client(url.origin, {
    // Time-outs are ours, so that they run on the replaceable clock.
    headersTimeout: 0,
    bodyTimeout: 0,
    connect: (_options, callback) =>
      void openSocket(route, false, signal).then(
        (socket) => callback(null, socket),
        (error: Error) => callback(error, null),
      ),
  });
  signal.addEventListener("abort", () => void client.destroy());
  const target = requestTarget(url, route);
  const reply = await client.request({
    method,
    path: target.path,
    headers: { ...request.headers, ...target.headers },
    body: body ? Readable.from(body, { objectMode: false }) : null,
  });
  // Closing the connection under an unread body makes it emit an error.
  reply.body.on("error", () => {});
  const headers = Object.fromEntries(Object.entries(reply.headers).map(([name, value]) => [name, String(value)]));
  const gzipped = headers["content-encoding"]?.toLowerCase() === "gzip";
  return {
    status: reply.statusCode,
    headers,
    // An error of either stream reaches the reader of the last one, so the callback has nothing to do.
    body: gzipped ? pipeline(reply.body, createGunzip(), () => {}) : reply.body,
  };
}
