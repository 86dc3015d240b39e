import { promisify } from "node:util";
import { gunzip, gunzipSync } from "node:zlib";
import { clock } from "../../core/clock.js";
import { isError } from "../../core/errors.js";
import { Waitlist } from "../../core/waitlist.js";
import type { AuthorizedCall, AuthorizedReply, Context, Reply } from "../call.js";
import { connectionError, tooLargeError } from "../failure.js";
import { Connection, LARGEST_SHARED_BODY, type Origin } from "./connection.js";
import { Spares } from "./spares.js";
import type { Undici } from "./undici.js";

const IDLE_SWEEP_MS = 30_000;

/** The connections to one origin for one kind of traffic. Requests beyond their capacity wait in order. */
export class Pool {
  readonly #connections = new Set<Connection>();
  readonly #waitlist = new Waitlist();
  readonly #spares: Spares;
  #inFlight = 0;
  #cancelSweep: (() => void) | undefined;

  constructor(
    private readonly undici: Undici,
    private readonly origin: Origin,
    private readonly size: number,
    private readonly maxReplyBytes: number,
  ) {
    origin.spares ??= new Spares(origin);
    this.#spares = origin.spares;
  }

  async send(call: AuthorizedCall, url: URL, context: Context): Promise<AuthorizedReply> {
    const shared = url.protocol === "https:" && (call.body?.length ?? 0) <= LARGEST_SHARED_BODY;
    const connection = await this.#waitlist.wait(() => this.#take(shared), call.signal);
    const token = call.newestToken?.();
    const isRenewed = token !== undefined && token !== call.headers["x-api-key"];
    const sent = isRenewed ? { ...call, headers: { ...call.headers, "x-api-key": token } } : call;
    let reply: Reply;
    try {
      const sending = connection.send(sent, url, context, this.maxReplyBytes);
      if (!call.signal.aborted) this.#spares.openAfter(context.operation.id);
      reply = await sending;
    } finally {
      this.#inFlight--;
      connection.recentlyUsed = true;
      // What broke this connection may have broken the spares too, and each would cost another retry.
      if (connection.retired) this.#spares.close();
      if (--connection.inFlight === 0 && connection.retired) this.#drop(connection);
      this.#waitlist.advance();
    }
    const isZipped = reply.headers["content-encoding"]?.toLowerCase() === "gzip" && reply.body.length > 0;
    if (isZipped) reply = await this.#unzip(reply, url, context);
    return isRenewed ? { ...reply, sentToken: token } : reply;
  }

  async close(): Promise<void> {
    this.#cancelSweep?.();
    this.#spares.close();
    await Promise.all(Array.from(this.#connections, (connection) => connection.close()));
  }

  async #unzip(reply: Reply, url: URL, context: Context): Promise<Reply> {
    const { "content-encoding": _, ...headers } = reply.headers;
    const maxOutputLength = this.maxReplyBytes;
    try {
      // A round trip to the thread pool takes longer than a small body does to decompress.
      const decompress = reply.body.length < 1024 ? gunzipSync : promisify(gunzip);
      return { ...reply, headers, body: await decompress(reply.body, { maxOutputLength }) };
    } catch (error) {
      throw isError(error) && error.name === "RangeError"
        ? tooLargeError(context, maxOutputLength)
        : connectionError(error, url.href, context);
    }
  }

  #take(shared: boolean): Connection | undefined {
    // A fast path, for when thousands of requests are waiting.
    if (this.#inFlight >= this.size * (this.origin.streams ?? 1)) return undefined;
    const connection = this.#find(shared) ?? this.#open(shared);
    if (!connection) return undefined;
    connection.inFlight++;
    this.#inFlight++;
    return connection;
  }

  #find(shared: boolean): Connection | undefined {
    const room = shared ? (this.origin.streams ?? 1) : 1;
    let idle: Connection | undefined;
    for (const connection of this.#connections) {
      if (connection.retired) continue;
      if (connection.allowH2 === shared && connection.inFlight < room) return connection;
      if (connection.inFlight === 0 && connection.isOpenHttp1) idle ??= connection;
    }
    // Otherwise a full pool would replace a connection twice in every step: for the optimizer step, and for the data.
    return idle;
  }

  #open(shared: boolean): Connection | undefined {
    const open = [...this.#connections];
    // A burst waits for the first handshake, which shows whether it needs one connection or a hundred.
    if (shared && this.origin.streams === undefined && open.some(({ allowH2, inFlight }) => allowH2 && inFlight > 0)) {
      return undefined;
    }
    if (open.length >= this.size) {
      const idle = open.find(({ inFlight }) => inFlight === 0);
      if (!idle) return undefined;
      this.#drop(idle);
    }
    const connection = new Connection(this.undici, this.origin, shared, () => this.#waitlist.advance());
    this.#connections.add(connection);
    this.#cancelSweep ??= clock.after(IDLE_SWEEP_MS, () => this.#sweep());
    return connection;
  }

  /** undici never closes an idle HTTP/2 connection, so a client that is dropped without `close()` would leak it. */
  #sweep(): void {
    for (const connection of this.#connections) {
      if (connection.inFlight === 0 && !connection.recentlyUsed) this.#drop(connection);
      connection.recentlyUsed = false;
    }
    this.#cancelSweep = this.#connections.size > 0 ? clock.after(IDLE_SWEEP_MS, () => this.#sweep()) : undefined;
  }

  #drop(connection: Connection): void {
    this.#connections.delete(connection);
    void connection.close();
  }
}
