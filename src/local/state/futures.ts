import { onAbort } from "../../runtime/core/abort.js";
import { clock } from "../../runtime/core/clock.js";
import { TinkerError } from "../../runtime/core/errors.js";
import { Refusal } from "../../runtime/http/server.js";
import { ModelError } from "../model/index.js";
import { found } from "../refusal.js";

/** A result that has been read is kept in case the reply was lost, up to this many results. */
const MAX_READ_RESULTS = 10_000;

export interface Outcome {
  json: object;
  protobuf?: () => Uint8Array;
}

export interface Pause {
  queue_state: string;
  queue_state_reason?: string | undefined;
}

/** The work that the server has accepted, and how it ended. */
export class Futures {
  readonly #entries = new Map<string, Outcome | "pending" | "gone">();
  readonly #read = new Set<string>();
  readonly #sleepers = new Set<() => void>();
  #pause: (Pause & { until: number }) | undefined;

  has(id: string): boolean {
    return this.#entries.has(id);
  }

  hasFailed(id: string): boolean {
    const entry = this.#entries.get(id);
    return typeof entry === "object" && "error" in entry.json;
  }

  /** Registers work, and returns the function that carries it out. */
  accept(id: string, work: () => Outcome): () => void {
    this.#entries.set(id, "pending");
    return () => {
      this.#entries.set(id, attempt(work));
      for (const wake of this.#sleepers) wake();
    };
  }

  outcome(id: string): Outcome | undefined {
    const entry = found(this.#entries.get(id), `request ${id}`);
    if (entry === "gone") throw new Refusal(410, `The result of request ${id} has been deleted.`);
    return entry === "pending" ? undefined : entry;
  }

  markRead(id: string): void {
    this.#read.add(id);
    if (this.#read.size <= MAX_READ_RESULTS) return;
    for (const old of [...this.#read].slice(0, MAX_READ_RESULTS / 2)) this.drop(old);
  }

  drop(id: string): void {
    if (this.has(id)) this.#entries.set(id, "gone");
    this.#read.delete(id);
  }

  pause(pause: Pause, ms: number): void {
    this.#pause = { ...pause, until: clock.now() + ms };
  }

  get paused(): Pause | undefined {
    if (!this.#pause || clock.now() >= this.#pause.until) return undefined;
    const { until, ...pause } = this.#pause;
    return pause;
  }

  /** A long poll: resolves with what `look` finds, or with undefined after `ms`. During a pause it finds nothing. */
  async hold<T>(ms: number, signal: AbortSignal, look: () => T | undefined): Promise<T | undefined> {
    const deadline = clock.now() + (this.paused ? Math.min(ms, 1000) : ms);
    for (;;) {
      const value = this.paused ? undefined : look();
      const leftMs = deadline - clock.now();
      if (value !== undefined || leftMs <= 0 || signal.aborted) return value;
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          cancel();
          stop();
          this.#sleepers.delete(wake);
          resolve();
        };
        const cancel = clock.after(this.paused ? Math.min(leftMs, 1000) : leftMs, wake);
        const stop = onAbort(signal, wake);
        this.#sleepers.add(wake);
      });
    }
  }
}

function attempt(work: () => Outcome): Outcome {
  try {
    return work();
  } catch (error) {
    const refused = error instanceof ModelError || error instanceof Refusal || error instanceof TinkerError;
    const own = !refused || (error instanceof Refusal && error.status === 500);
    return { json: { error: refused ? error.message : String(error), category: own ? "server" : "user" } };
  }
}
