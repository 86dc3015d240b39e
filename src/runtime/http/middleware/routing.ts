import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type { Config } from "../../core/config.js";
import type { Call, Context, Reply } from "../call.js";
import { connectionError, tooLargeError } from "../failure.js";
import type { Origin } from "../pool/connection.js";
import { Pool } from "../pool/pool.js";

/** Connections that training polls and batched polls have beside the `futures` pool. */
const RESERVED_SIZE = 5;

/** Gives each origin and kind of traffic its own pool, so that no kind can starve another. */
export class Router {
  readonly #origins = new Map<string, Origin>();
  readonly #pools = new Map<string, Pool>();
  readonly #config: Config;

  constructor(config: Config) {
    this.#config = config;
  }

  send(call: Call, context: Context): Promise<Reply> {
    const url = new URL(call.url);
    const isZipped = ({ headers, body }: Reply): boolean =>
      headers["content-encoding"]?.toLowerCase() === "gzip" && body.length > 0;
    return this.#poolFor(url, context)
      .send(call, url, context)
      .then((reply) => (isZipped(reply) ? this.#unzip(reply, call, context) : reply));
  }

  async #unzip(reply: Reply, call: Call, context: Context): Promise<Reply> {
    const { "content-encoding": _, ...headers } = reply.headers;
    const { maxReplyBytes } = this.#config;
    try {
      return { ...reply, headers, body: await promisify(gunzip)(reply.body, { maxOutputLength: maxReplyBytes }) };
    } catch (error) {
      throw error instanceof RangeError
        ? tooLargeError(context, maxReplyBytes)
        : connectionError(error, call.url, context);
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#pools.values(), (pool) => pool.close()));
  }

  #poolFor(url: URL, { operation, reserved }: Context): Pool {
    const { pools, proxyFor, maxReplyBytes } = this.#config;
    const key = `${reserved ? "reserved" : operation.pool} ${url.origin}`;
    let pool = this.#pools.get(key);
    if (!pool) {
      const origin = this.#origins.get(url.origin) ?? {
        origin: new URL(url.origin),
        proxy: proxyFor(url),
        streams: undefined,
      };
      pool = new Pool(origin, reserved ? RESERVED_SIZE : pools[operation.pool], maxReplyBytes);
      this.#origins.set(url.origin, origin);
      this.#pools.set(key, pool);
    }
    return pool;
  }
}
