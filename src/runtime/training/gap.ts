import { withSignals } from "../core/abort.js";
import { clock } from "../core/clock.js";
import { TinkerError } from "../core/errors.js";
import type { Session } from "../session/session.js";

const CHECK_MS = 10_000;

/** A server may wait for ever for a number that it refused or never got. This keeps later calls from doing so silently. */
export class GapWatch {
  /** The numbers in doubt that no later operation has been seen to get past. */
  #suspects: number[] = [];

  constructor(
    private readonly session: Session,
    private readonly isHalted: () => boolean,
  ) {}

  suspect(seqId: number): void {
    this.#suspects.push(seqId);
  }

  async watch<T>(
    name: string,
    seqId: number,
    signal: AbortSignal,
    collect: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const { transport, work } = this.session;
    const { outageMs } = transport.config;
    const stuck = new AbortController();
    const periodMs = Math.min(CHECK_MS, outageMs / 2);
    let pendingMs = 0;
    const check = (): void => {
      const gap = this.#suspects.find((suspect) => suspect < seqId);
      if (gap !== undefined) {
        pendingMs += periodMs;
        const message =
          `${name} (seq_id ${seqId}) is still pending. The server may be waiting for seq_id ${gap}, which failed, and ` +
          "may do so for ever. If it does, resume from the last checkpoint with createTrainingClientFromState.";
        transport.events.remind("sequence_gap", message);
        // On a client that still trains, a slow step cannot be told from a stuck one, and giving up would end the run.
        if ((work.closing || this.isHalted()) && pendingMs >= outageMs) {
          if (work.status === "success") work.status = "interrupted";
          stuck.abort(new TinkerError(message, { code: "timeout" }));
        }
      }
      cancel = clock.after(periodMs, check);
    };
    let cancel = clock.after(periodMs, check);
    try {
      const result = await withSignals([signal, stuck.signal], collect);
      this.#suspects = this.#suspects.filter((suspect) => suspect > seqId);
      return result;
    } finally {
      cancel();
    }
  }
}
