import { basename, resolve } from "node:path";
import { exportSessionTrace } from "../../generated/endpoints.js";
import { clock, sleep } from "../core/clock.js";
import { TinkerError } from "../core/errors.js";
import { serverWords } from "../http/failure.js";
import type { Scope } from "./calls.js";
import { type Grant, Links } from "./links.js";
import type { DownloadSessionTraceParams, InPath } from "./params.js";
import { signedUrl } from "./transfer/exchange.js";
import { quoted } from "./transfer/names.js";
import { writeFile } from "./transfer/target.js";

const POLL_MS = 5000;

export async function exportTrace(
  scope: Scope,
  { session_id }: InPath<"exportSessionTrace">,
): Promise<{ url: string }> {
  const { transport, options } = scope;
  const failure = (problem: string, code: TinkerError["code"]): TinkerError =>
    new TinkerError(`The export of the trace of session ${session_id} ${problem}`, { code, category: "server" });
  for (let pendingAt = clock.now(); ; await sleep(POLL_MS, options.signal)) {
    const { status, url, error } = await exportSessionTrace(transport, { session_id }, options);
    if (status === "failed") {
      throw failure(
        `failed. ${serverWords(transport.redact(error ?? "")) || "No reason was given."} Try again later.`,
        "request_failed",
      );
    }
    if (status === "ready") {
      if (!url) throw failure("is ready, but the server gave no URL. Try again later.", "invalid_response");
      signedUrl(url, "the trace");
      return { url };
    }
    // A state that is new to us may be a stage on the way or an ending, so it is waited out, but not for ever.
    if (status === "pending") pendingAt = clock.now();
    else if (clock.now() - pendingAt >= transport.config.outageMs) {
      throw failure(`stays in the unknown state ${quoted(status)}. Upgrade tinkex.`, "invalid_response");
    }
  }
}

export async function downloadTrace(scope: Scope, params: DownloadSessionTraceParams): Promise<{ file: string }> {
  const path = resolve(params.file);
  const name = basename(path);
  const ask = async (): Promise<Grant> => ({ urls: { [name]: (await exportTrace(scope, params)).url } });
  await writeFile({ path, overwrite: params.overwrite, signal: scope.options.signal }, async (fresh) => {
    await scope.ready();
    await new Links(await ask(), ask).save(scope, name, fresh, params.onProgress);
  });
  return { file: path };
}
