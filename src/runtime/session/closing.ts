import type { Schemas } from "../../generated/client.js";
import { finishSession } from "../../generated/endpoints.js";
import { clock, sleep, withTimeout } from "../core/clock.js";
import { messageOf, TinkerError } from "../core/errors.js";
import { isRetryable } from "../http/middleware/retry.js";
import type { Transport } from "../http/transport.js";
import { ignoreMissingRoute } from "./handshake.js";
import type { Session } from "./session.js";

const PROBE_PERIOD_MS = 1000;
const PROBE_TIMEOUT_MS = 4000;
const GONE_AFTER_MS = 10_000;
const CLEANUP_TIMEOUT_MS = 5000;

/** Resolves once the server has been unreachable for so long that a closing client should stop waiting for it. */
export async function untilUnreachable(
  sessions: readonly Session[],
  outageMs: number,
  signal: AbortSignal,
): Promise<void> {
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
        ignoreMissingRoute,
      ),
    );
  } catch (error) {
    transport.events.warn("session", `Could not finish session ${id}. ${messageOf(error)}`, error);
  }
}

/**
 * Runs a clean-up request. It must run even after the user's signal has aborted, so it has its own short time limit.
 */
export function tidy(transport: Transport, task: (signal: AbortSignal) => Promise<unknown>): Promise<unknown> {
  return withTimeout(CLEANUP_TIMEOUT_MS, task, transport.signal);
}
