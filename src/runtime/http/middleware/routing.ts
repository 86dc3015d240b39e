import { abortable, withSignals } from "../../core/abort.js";
import { once } from "../../core/async.js";
import type { Config } from "../../core/config.js";
import type { AuthorizedHandler, Call, Handler, Reply } from "../call.js";
import { connectionError, TimeLimit, tooLargeError } from "../failure.js";
import type { Origin } from "../pool/connection.js";
import type { Pool } from "../pool/pool.js";
import { loadUndici } from "../pool/undici.js";

/** The number of connections for training polls and batched polls, in addition to the `futures` pool. */
const RESERVED_SIZE = 5;
const MAX_PARSED_URLS = 32;

/** The innermost layer, which sends one attempt and reads its whole reply. */
export interface Router {
  send: AuthorizedHandler;
  close(): Promise<void>;
}

/** Sends each call through the pool that the spec names for its operation, so that no kind of traffic starves another. */
export function routing(config: Config, closed: AbortSignal): Router {
  if (config.fetch) return { send: sendByFetch(config.fetch, config.maxReplyBytes), close: async () => {} };
  const origins = new Map<string, Origin>();
  const pools = new Map<string, Pool>();

  const urls = new Map<string, URL>();

  /** Nearly all requests go to a few URLs, which are parsed once. */
  function parsed(href: string): URL {
    const url = urls.get(href) ?? new URL(href);
    if (urls.size === MAX_PARSED_URLS) urls.clear();
    urls.set(href, url);
    return url;
  }

  async function createPool(key: string, url: URL, size: number): Promise<Pool> {
    const [undici, { Pool }] = await loadPoolCode();
    closed.throwIfAborted();
    const origin = origins.get(url.origin) ?? {
      origin: new URL(url.origin),
      proxy: config.proxyFor(url),
      streams: undefined,
    };
    const pool = pools.get(key) ?? new Pool(undici, origin, size, config.maxReplyBytes);
    origins.set(url.origin, origin);
    pools.set(key, pool);
    return pool;
  }

  return {
    send(call, context) {
      const url = parsed(call.url);
      const name = context.operation.pool;
      const key = `${context.reserved ? "reserved" : name} ${url.origin}`;
      const pool = closed.aborted ? undefined : pools.get(key);
      if (pool) return pool.send(call, url, context);
      const size = context.reserved ? RESERVED_SIZE : config.pools[name];
      return createPool(key, url, size).then((created) => created.send(call, url, context));
    },
    close: async () => void (await Promise.all(Array.from(pools.values(), (pool) => pool.close()))),
  };
}

/** undici takes longer to load than the rest of the package, so it is loaded for the first request. */
const loadPoolCode = once(() => Promise.all([loadUndici(), import("../pool/pool.js")]));

type Fetch = NonNullable<Config["fetch"]>;

/** Sends through the user's or the runtime's `fetch`, in place of the pools. */
const sendByFetch =
  (fetch: Fetch, maxReplyBytes: number): Handler<Reply> =>
  async (call, context) => {
    const limit = new AbortController();
    const time = new TimeLimit(call.url, context, (error) => limit.abort(error));
    const checkSize = (bytes: number): void => {
      if (bytes > maxReplyBytes) limit.abort(tooLargeError(context, maxReplyBytes));
    };
    try {
      return await withSignals([call.signal, limit.signal], (signal) =>
        abortable(exchange(fetch, { ...call, signal }, time, checkSize), signal),
      );
    } catch (error) {
      call.signal.throwIfAborted();
      limit.signal.throwIfAborted();
      throw connectionError(error, call.url, context);
    } finally {
      time.cancel();
    }
  };

async function exchange(fetch: Fetch, call: Call, time: TimeLimit, checkSize: (bytes: number) => void): Promise<Reply> {
  const { url, method, headers, body = null, signal } = call;
  const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
  checkSize(Number(response.headers.get("content-length")));
  const chunks: Uint8Array[] = [];
  for await (const chunk of response.body ?? []) {
    checkSize(time.receive(chunk.length));
    signal.throwIfAborted();
    chunks.push(chunk);
  }
  return { status: response.status, headers: Object.fromEntries(response.headers), body: Buffer.concat(chunks) };
}
