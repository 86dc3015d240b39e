import { clock } from "../../core/clock.js";
import { Waitlist } from "../../core/waitlist.js";
import type { Call, Context, Reply } from "../call.js";
import { Connection, LARGEST_SHARED_BODY, type Origin } from "./connection.js";

const IDLE_SWEEP_MS = 30_000;

/** The connections to one origin for one kind of traffic. Requests beyond what they carry wait their turn. */
export class Pool {
  readonly #connections = new Set<Connection>();
  readonly #waitlist = new Waitlist();
  #inFlight = 0;
  #cancelSweep: (() => void) | undefined;

  constructor(
    private readonly origin: Origin,
    private readonly size: number,
    private readonly maxReplyBytes: number,
  ) {}

  async send(call: Call, url: URL, context: Context): Promise<Reply> {
    const shared = url.protocol === "https:" && (call.body?.length ?? 0) <= LARGEST_SHARED_BODY;
    const connection = await this.#waitlist.wait(() => this.#take(shared), call.signal);
    try {
      return await connection.send(context.restamp?.(call) ?? call, url, context, this.maxReplyBytes);
    } finally {
      this.#inFlight--;
      connection.recentlyUsed = true;
      if (--connection.inFlight === 0 && connection.retired) this.#drop(connection);
      this.#waitlist.advance();
    }
  }

  async close(): Promise<void> {
    this.#cancelSweep?.();
    await Promise.all(Array.from(this.#connections, (connection) => connection.close()));
  }

  #take(shared: boolean): Connection | undefined {
    // With thousands waiting, this is the usual case.
    if (this.#inFlight >= this.size * (this.origin.streams ?? 1)) return undefined;
    const connection = this.#find(shared) ?? this.#open(shared);
    if (!connection) return undefined;
    connection.inFlight++;
    this.#inFlight++;
    return connection;
  }

  #find(shared: boolean): Connection | undefined {
    const room = shared ? (this.origin.streams ?? 1) : 1;
    for (const connection of this.#connections) {
      if (connection.allowH2 === shared && !connection.retired && connection.inFlight < room) return connection;
    }
    return undefined;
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
    const connection = new Connection(this.origin, shared, () => this.#waitlist.advance());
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
