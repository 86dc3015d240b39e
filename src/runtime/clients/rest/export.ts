import { randomUUID } from "node:crypto";
import { deleteCheckpoint, setCheckpointTtl, unloadModel } from "../../../generated/endpoints.js";
import { withSignals } from "../../async/abort.js";
import { sleep } from "../../async/clock.js";
import { hasStatus, messageOf } from "../../errors.js";
import { finish, tidy } from "../../session/closing.js";
import { Session } from "../../session/session.js";
import { Workload } from "../../session/workload.js";
import { TrainingClient } from "../training/client.js";
import { load } from "../training/create.js";
import type { Scope } from "./calls.js";
import { parseTinkerPath, type TinkerPathParts } from "./path.js";

/** The shortest that the service allows. It removes the export even if this process dies. */
const TTL_SECONDS = 3600;
const EXTEND_EVERY_MS = 20 * 60_000;

/** Runs a task on a temporary export of a checkpoint. Resolves with undefined if the server cannot export. */
export async function withExport<T>(
  scope: Scope,
  path: string,
  task: (made: TinkerPathParts) => Promise<T>,
): Promise<T | undefined> {
  const done = new AbortController();
  const leftover: Leftover = {};
  try {
    const made = await makeExport(scope, path, leftover);
    if (!made) return undefined;
    void withSignals([done.signal, scope.options.signal], (signal) => keepAlive(scope, made, signal)).catch(() => {});
    return await task(made);
  } finally {
    done.abort();
    if (leftover.parts) await remove(scope, leftover.parts);
  }
}

/** Where an export is, or would be if the server carried out a request whose result never came. */
interface Leftover {
  parts?: TinkerPathParts | undefined;
}

/** The session ends as soon as the export is written, so that it holds no model while the files travel. */
async function makeExport(scope: Scope, path: string, leftover: Leftover): Promise<TinkerPathParts | undefined> {
  const { transport, options } = scope;
  const stop = new AbortController();
  const flags = await scope.ready();
  return withSignals([options.signal, stop.signal], async (ended) => {
    const session = await Session.open({ transport, work: new Workload(undefined), signal: ended }, flags);
    let status: "success" | "errored" = "errored";
    try {
      const linked = { signal: session.signal, headers: options.headers };
      const model = await load(session, { path, optimizer: false }, linked);
      const name = `download-${randomUUID()}`;
      leftover.parts = { training_run_id: model.id, kind: "external_weights", name };
      const saved = await TrainingClient.on(session, model)
        .saveWeightsExternal({ name, ttl_seconds: TTL_SECONDS }, linked)
        .catch((error: unknown) => {
          if (!hasStatus(error, 404, 405, 501)) throw error;
          return undefined;
        });
      leftover.parts = saved && parseTinkerPath(saved.path);
      // Servers too old to export cannot finish a session either, and would keep the model in memory.
      if (!saved)
        await tidy(transport, (signal) => unloadModel(transport, { model_id: model.id }, { signal })).catch(() => {});
      status = "success";
      return leftover.parts;
    } finally {
      stop.abort();
      await finish(session, options.signal.aborted ? "interrupted" : status, null);
    }
  });
}

/** A slow download can outlast the export. A failure here is left to show in the download. */
async function keepAlive({ transport, options }: Scope, parts: TinkerPathParts, signal: AbortSignal): Promise<never> {
  for (;;) {
    await sleep(EXTEND_EVERY_MS, signal);
    await setCheckpointTtl(transport, { ...parts, ttl_seconds: TTL_SECONDS }, { ...options, signal }).catch(() => {});
  }
}

async function remove({ transport, options }: Scope, parts: TinkerPathParts): Promise<void> {
  try {
    await tidy(transport, (signal) => deleteCheckpoint(transport, parts, { ...options, signal }));
  } catch (error) {
    if (hasStatus(error, 404)) return;
    const message = `Could not delete the temporary export ${parts.name}, which expires within an hour.`;
    transport.events.warn("session", `${message} ${messageOf(error)}`, error);
  }
}
