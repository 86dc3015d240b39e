import type { Schemas } from "../../generated/client.js";
import { finishSession } from "../../generated/endpoints.js";
import { clock, sleep, withTimeout } from "../core/clock.js";
import { messageOf, TinkerError } from "../core/errors.js";
import { isRetryable } from "../http/middleware/retry.js";
import type { Transport } from "../http/transport.js";
import { unlessMissing } from "./handshake.js";
import type { Session } from "./session.js";

const PROBE_PERIOD_MS = 1000;
const PROBE_TIMEOUT_MS = 4000;
const GONE_AFTER_MS = 10_000;
const TIDY_WITHIN_MS = 5000;

/** Resolves once the server has been out of reach for so long that a closing client should stop waiting for it. */
export async function untilGone(sessions: readonly Session[], outageMs: number, signal: AbortSignal): Promise<void> {
  for (let seenAt = clock.now(); clock.now() - seenAt < Math.min(GONE_AFTER_MS, outageMs); ) {
    await sleep(PROBE_PERIOD_MS, signal);
    // Until there is a session, the server has not been reached.
    if (sessions.length === 0) continue;
    const error = await sessions.find((session) => !session.signal.aborted)?.heartbeat.beat(PROBE_TIMEOUT_MS);
    if (!(error instanceof TinkerError && isRetryable(error)) || error.status === 429) seenAt = clock.now();
  }
}

/** Records how a session ended. A failure is only a warning: the server ends a silent session by itself. */
export async function finish(
  { id, transport }: Session,
  type: Schemas["FinishStatus"],
  detail: string | null,
  fields?: object,
): Promise<void> {
  try {
    // A 404 means that the server has no such route or no longer has the session, so there is nothing to record.
    await tidy(transport, (signal) =>
      finishSession(transport, { ...fields, session_id: id, reason: { type }, detail }, { signal }).catch(
        unlessMissing,
      ),
    );
  } catch (error) {
    transport.events.warn("session", `Could not finish session ${id}. ${messageOf(error)}`, error);
  }
}

/** Cleaning up goes ahead after the user's signal has aborted, so it has a short limit of its own. */
export function tidy(transport: Transport, task: (signal: AbortSignal) => Promise<unknown>): Promise<unknown> {
  return withTimeout(TIDY_WITHIN_MS, task, transport.signal);
}
