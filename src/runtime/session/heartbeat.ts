import { sessionHeartbeat } from "../../generated/endpoints.js";
import { sleep } from "../core/clock.js";
import { hasStatus, messageOf, type TinkerError } from "../core/errors.js";
import type { Transport } from "../http/transport.js";

const PERIOD_MS = 10_000;
const FAILURES_BEFORE_WARNING = 3;

/** Keeps a session alive until the signal aborts. */
export class Heartbeat {
  #failures = 0;

  constructor(
    private readonly transport: Transport,
    private readonly sessionId: string,
    private readonly signal: AbortSignal,
    private readonly onGone: (error: TinkerError) => void,
  ) {
    // `beat` reports its own failures, so this rejects only when the signal ends the wait.
    this.#run().catch(() => {});
  }

  /** Whether the last heartbeat, if there has been one, got through. */
  get succeeding(): boolean {
    return this.#failures === 0;
  }

  /** Sends one heartbeat now, and resolves with its error if it fails. */
  async beat(attemptTimeoutMs?: number): Promise<unknown> {
    try {
      await sessionHeartbeat(
        this.transport.background,
        { session_id: this.sessionId },
        { signal: this.signal, attemptTimeoutMs },
      );
      this.#failures = 0;
      return undefined;
    } catch (error) {
      if (hasStatus(error, 410)) this.onGone(error);
      if (!this.signal.aborted && ++this.#failures >= FAILURES_BEFORE_WARNING) {
        const message = `The last ${this.#failures} heartbeats failed, and the server ends a session that stays silent.`;
        this.transport.events.remind("heartbeat", `${message} ${messageOf(error)}`, error);
      }
      return error;
    }
  }

  async #run(): Promise<never> {
    for (;;) {
      // The first goes out at once: SkyRL never frees the adapter of a session that has sent none.
      await this.beat();
      await sleep(PERIOD_MS, this.signal);
    }
  }
}
