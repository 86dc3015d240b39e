import type { Socket } from "node:net";
import type { OperationId } from "../../../generated/operations.js";
import { onAbort } from "../../core/abort.js";
import { clock } from "../../core/clock.js";
import { openSocket, type Route } from "./socket.js";

/** How many sockets to open during a start-up request, for the requests that usually follow it. */
const WANTED: Partial<Record<OperationId, number>> = {
  // Every client's next request is in another pool, or runs beside a second one.
  getClientConfig: 1,
  // Training and sampling each have a pool for submissions and a pool for polls.
  createSession: 4,
};

/** Servers close a connection that stays silent, some after 5 s. */
const LIFETIME_MS = 4000;

interface Spare {
  socket: Promise<Socket>;
  /** Stops watching the socket, for a connection that takes it over. */
  release(): void;
  abort(): void;
}

/** Sockets that are opened during start-up, so that a pool's first request does not wait for the handshakes. */
export class Spares {
  readonly #spares = new Set<Spare>();

  constructor(private readonly route: Route) {}

  /** Opens the sockets that are likely to be needed after this operation. */
  openAfter(operation: OperationId): void {
    while (this.#spares.size < (WANTED[operation] ?? 0)) this.#open();
  }

  /** The oldest spare socket that the server has not closed, or else a new one. With TLS, it has offered HTTP/2. */
  async take(signal: AbortSignal): Promise<Socket> {
    for (const spare of this.#spares) {
      spare.release();
      const socket = await spare.socket.finally(onAbort(signal, spare.abort));
      if (!hasEnded(socket)) return socket;
      socket.destroy();
    }
    return openSocket(this.route, true, signal);
  }

  close(): void {
    for (const spare of this.#spares) spare.abort();
  }

  #open(): void {
    const connecting = new AbortController();
    const socket = openSocket(this.route, true, connecting.signal);
    const release = (): void => {
      this.#spares.delete(spare);
      cancelExpiry();
    };
    const abort = (): void => {
      release();
      connecting.abort();
      socket.then((open) => open.destroy(), release);
    };
    const spare: Spare = { socket, release, abort };
    const cancelExpiry = clock.after(LIFETIME_MS, abort);
    this.#spares.add(spare);
    // A spare that fails is only dropped. The request that would have used it connects itself, and reports any error.
    socket.then((open) => open.on("error", release).once("close", release), release);
  }
}

/**
 * A socket with unread bytes, such as an HTTP/2 server's settings, emits no event when the server closes it. A read of
 * more bytes than it holds returns them only if it has ended.
 */
const hasEnded = (socket: Socket): boolean => socket.read(socket.readableLength + 1) !== null;
