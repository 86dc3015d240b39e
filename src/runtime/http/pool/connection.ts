import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { Client, Dispatcher } from "undici";
import { onAbort } from "../../core/abort.js";
import type { Call, Context, Reply } from "../call.js";
import { connectionError, TimeLimit, tooLargeError } from "../failure.js";
import { abandonWhenIdle, openSocket, type Route, requestTarget } from "./socket.js";
import type { Spares } from "./spares.js";
import type { Undici } from "./undici.js";

const MAX_STREAMS = 100;
/** Exceeding the memory limit of an HTTP/2 connection fails all its requests. 100 bodies of this size fit. */
export const LARGEST_SHARED_BODY = 64 * 1024;

/**
 * A server sends at most one flow-control window in each round trip, and undici's default is 256 KiB. Replies are read
 * whole and `maxReplyBytes` limits them, so a small window would save no memory.
 */
const STREAM_WINDOW = 32 * 2 ** 20;
const CONNECTION_WINDOW = 64 * 2 ** 20;

const NOTHING = new Uint8Array();

/** What the pools of one origin know about it. */
export interface Origin extends Route {
  /** How many requests one connection carries: above 1 on HTTP/2, and unknown until one has been tried. */
  streams: number | undefined;
  /** Created by the first pool. */
  spares?: Spares;
}

/** Holds one socket at a time, and opens another when it has closed. */
export class Connection {
  inFlight = 0;
  /** Set after a fault. A broken HTTP/2 connection can look healthy for minutes, so it takes no new requests. */
  retired = false;
  /** Whether a request has ended since the pool last looked for idle connections. */
  recentlyUsed = false;
  readonly #client: Client;
  readonly #closing = new AbortController();
  #socket: Socket | undefined;

  constructor(
    private readonly undici: Undici,
    private readonly origin: Origin,
    readonly allowH2: boolean,
    onConnect: () => void,
  ) {
    this.#client = new undici.Client(origin.origin.origin, {
      allowH2,
      initialWindowSize: STREAM_WINDOW,
      connectionWindowSize: CONNECTION_WINDOW,
      // `TimeLimit` handles timeouts, so that they run on the clock that tests replace.
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: 30_000,
      connect: (_options, callback) =>
        void this.#openSocket().then(
          (socket) => {
            const h2 = (socket as TLSSocket).alpnProtocol === "h2";
            if (allowH2) origin.streams = !h2 ? 1 : (origin.streams ?? 1) > 1 ? origin.streams : MAX_STREAMS;
            this.#client.pipelining = h2 ? MAX_STREAMS : 1;
            this.#socket = socket;
            callback(null, socket);
            onConnect();
          },
          (error: Error) => {
            origin.streams ??= 1;
            callback(error, null);
          },
        ),
    });
  }

  /** Whether it has an open HTTP/1.1 socket, which can carry a body of any size. */
  get isOpenHttp1(): boolean {
    return this.#socket?.destroyed === false && this.#client.pipelining === 1;
  }

  send(call: Call, url: URL, context: Context, maxBytes: number): Promise<Reply> {
    return new Promise((resolve, reject) => {
      call.signal.throwIfAborted();
      const reply: Reply = { status: 0, headers: {}, body: NOTHING };
      const chunks: Buffer[] = [];
      let size = 0;
      let controller: Dispatcher.DispatchController | undefined;
      let settled = false;
      const settle = (): boolean => {
        const first = !settled;
        settled = true;
        limit.cancel();
        stopUploadWatch?.();
        stopWatching();
        return first;
      };
      const fail = (error: unknown): void => {
        if (!settle()) return;
        // An abort by the caller retires the connection only if it is still connecting and has no other request.
        this.retired ||= !call.signal.aborted || (!controller && this.inFlight === 1);
        reject(error);
        controller?.abort(new Error("The request was abandoned."));
      };
      const broken = (cause: unknown): void => void (settled || fail(connectionError(cause, call.url, context)));
      const limit = new TimeLimit(call.url, context, fail);
      const isLarge = (call.body?.length ?? 0) > LARGEST_SHARED_BODY;
      const stopUploadWatch = isLarge
        ? abandonWhenIdle(() => (this.#socket?.writableLength ? this.#socket : undefined))
        : undefined;
      const stopWatching = onAbort(call.signal, () => fail(call.signal.reason));

      this.#client.dispatch(this.#dispatchOptions(call, url), {
        onRequestStart: (started) => {
          // undici sends a request again by itself after a GOAWAY, but only the retry layer may do that.
          if (controller) broken(new Error("the connection was closed"));
          controller = started;
          if (settled) started.abort(new Error("The request was abandoned."));
        },
        onResponseStart: (_controller, status, headers) => {
          reply.status = status;
          for (const name in headers) reply.headers[name] = String(headers[name]);
          if (Number(headers["content-length"]) > maxBytes) fail(tooLargeError(context, maxBytes));
        },
        onResponseData: (_controller, chunk) => {
          size = limit.receive(chunk.length);
          if (size > maxBytes) fail(tooLargeError(context, maxBytes));
          else chunks.push(chunk);
        },
        onResponseEnd: () => {
          if (size < Number(reply.headers["content-length"])) return broken(new Error("the reply was cut short"));
          this.#learnStreamLimit();
          reply.body = chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks, size);
          chunks.length = 0;
          if (settle()) resolve(reply);
        },
        onResponseError: (_controller, error) => broken(error),
      });
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#client.destroy();
  }

  #openSocket(): Promise<Socket> {
    const { origin, allowH2 } = this;
    const { signal } = this.#closing;
    const canUseSpare = allowH2 || origin.origin.protocol === "http:";
    return canUseSpare && origin.spares ? origin.spares.take(signal) : openSocket(origin, allowH2, signal);
  }

  #dispatchOptions({ method, headers, body }: Call, url: URL): Dispatcher.DispatchOptions {
    const target = requestTarget(url, this.origin);
    return {
      method,
      path: target.path,
      headers: Object.assign({ "accept-encoding": "gzip" }, headers, target.headers),
      body: body ? Buffer.from(body.buffer, body.byteOffset, body.length) : null,
      // Without both, undici lets only one POST at a time onto an HTTP/2 connection.
      idempotent: true,
      blocking: false,
    };
  }

  #learnStreamLimit(): void {
    const limit = this.#client.pipelining > 1 ? this.undici.streamLimitOf(this.#client) : undefined;
    if (limit !== undefined) this.origin.streams = Math.max(1, Math.min(limit, MAX_STREAMS));
  }
}
