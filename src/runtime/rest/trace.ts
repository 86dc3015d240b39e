import { basename, resolve } from "node:path";
import { type EndpointParams, exportSessionTrace } from "../../generated/endpoints.js";
import { clock, sleep } from "../core/clock.js";
import { TinkerError } from "../core/errors.js";
import { checkUrl, quoted } from "../http/download.js";
import { serverMessage } from "../http/failure.js";
import type { Scope } from "./calls.js";
import type { DownloadSessionTraceParams } from "./params.js";
import { getFile, Links, type SignedUrls } from "./transfer/store.js";
import { writeFile } from "./transfer/target.js";

const POLL_MS = 5000;

export async function exportTrace(
  scope: Scope,
  params: EndpointParams["exportSessionTrace"],
): Promise<{ url: string }> {
  const { transport, options } = scope;
  const { session_id } = params;
  const failure = (problem: string, code: TinkerError["code"], hint = "Try again later."): TinkerError =>
    new TinkerError(`The export of the trace of session ${session_id} ${problem}`, { code, category: "server", hint });
  for (let pendingAt = clock.now(); ; await sleep(POLL_MS, options.signal)) {
    const { status, url, error } = await exportSessionTrace(transport, params, options);
    if (status === "failed") {
      throw failure(
        `failed. ${serverMessage(transport.redact(error ?? "")) || "No reason was given."}`,
        "request_failed",
      );
    }
    if (status === "ready") {
      if (!url) throw failure("is ready, but the server gave no URL.", "invalid_response");
      checkUrl(url, "the trace");
      return { url };
    }
    // An unknown state may be temporary or final, so polling continues for at most `outageMs`.
    if (status === "pending") pendingAt = clock.now();
    else if (clock.now() - pendingAt >= transport.config.outageMs) {
      throw failure(`stays in the unknown state ${quoted(status)}.`, "invalid_response", "Upgrade tinkex.");
    }
  }
}

export async function downloadTrace(scope: Scope, params: DownloadSessionTraceParams): Promise<{ file: string }> {
  const { file, overwrite, onProgress, ...request } = params;
  const path = resolve(file);
  const name = basename(path);
  const ask = async (): Promise<SignedUrls> => ({ urls: { [name]: (await exportTrace(scope, request)).url } });
  await writeFile({ path, overwrite, signal: scope.options.signal }, async (fresh) => {
    await scope.ready();
    await getFile({ ...scope, onProgress }, await Links.from(ask), name, fresh);
  });
  return { file: path };
}
