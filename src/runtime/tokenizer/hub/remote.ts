import { createHash } from "node:crypto";
import { clock, sleep } from "../../core/clock.js";
import { TinkerError } from "../../core/errors.js";
import { retryAfterMs } from "../../core/headers.js";
import { isTransient, serverWords } from "../../http/failure.js";
import { type RetryPolicy, shortPolicy } from "../../http/retry-policy.js";
import { failure } from "../failure.js";
import { isBlobName, isCommit } from "./names.js";
import { type HubReply, isRedirect, type Remote, requestFile, transient } from "./request.js";

/** The largest known tokenizer file has about a tenth of this. */
const LARGEST_FILE = 2 ** 28;

/** Where a file stands at a revision. Without an `etag`, that commit has no such file. */
export interface FileInfo {
  commit: string;
  etag?: string;
}

/** Asks which commit a revision is at, and what a file's contents are called there. */
export function lookUp(remote: Remote, revision: string, file: string): Promise<FileInfo> {
  return retrying(remote, () =>
    requestFile(remote, "HEAD", [revision, file], async (reply): Promise<FileInfo | undefined> => {
      const { status, headers } = reply;
      const commit = isCommit(revision) ? revision : (headers["x-repo-commit"] ?? "");
      const etag = (headers["x-linked-etag"] ?? headers.etag ?? "").replace(/^W\/|"/g, "");
      // The redirect to storage describes the file. That of a renamed repository does not.
      if (isRedirect(reply) && !(headers["x-repo-commit"] && etag)) return undefined;
      const absent = status === 404 && headers["x-error-code"] === "EntryNotFound";
      if (status >= 400 && !absent) throw refusal(remote, reply, revision);
      if (isCommit(commit) && (absent || isBlobName(etag))) return absent ? { commit } : { commit, etag };
      throw failure(
        `The reply about ${file} lacks a usable X-Repo-Commit or ETag. Check that HF_ENDPOINT is a Hugging Face Hub, and that no proxy or login page stands in between.`,
      );
    }),
  );
}

/** Fetches a file into memory, so that an interrupted download leaves nothing in the cache. */
export function download(remote: Remote, commit: string, file: string, etag: string): Promise<Buffer> {
  return retrying(remote, () =>
    requestFile(remote, "GET", [commit, file], async (reply) => {
      if (isRedirect(reply)) return undefined;
      if (reply.status !== 200) throw refusal(remote, reply, commit);
      const totalBytes = Number(reply.headers["content-length"]) || undefined;
      const chunks: Buffer[] = [];
      let loadedBytes = 0;
      remote.report({ file, loadedBytes, totalBytes });
      for await (const chunk of reply.body) {
        chunks.push(chunk);
        loadedBytes += chunk.length;
        if ((totalBytes ?? loadedBytes) > LARGEST_FILE)
          throw failure(`${file} is too large to be a tokenizer's. Check the id.`);
        remote.report({ file, loadedBytes, totalBytes });
      }
      const bytes = Buffer.concat(chunks);
      if (fits(bytes, etag)) return bytes;
      throw transient(`${file} arrived damaged: it does not match its checksum. Check any proxy, and try again.`);
    }),
  );
}

/** The Hub's ETag is the SHA-256 of a large file and the Git object id of a small one. A mirror's may be anything. */
function fits(bytes: Buffer, etag: string): boolean {
  const is = (hash: string, prefix = ""): boolean =>
    createHash(hash).update(prefix).update(bytes).digest("hex") === etag;
  if (/^[0-9a-f]{64}$/.test(etag)) return is("sha256");
  return !isCommit(etag) || is("sha1", `blob ${bytes.length}\0`) || is("sha1");
}

function refusal({ id, token, settings }: Remote, { status, headers }: HubReply, revision: string): TinkerError {
  const said = headers["x-error-message"];
  const words = serverWords(token ? said?.replaceAll(token, "[token]") : said);
  const access = token
    ? "check that the token (HF_TOKEN, or the one from `hf auth login`) is valid and has access"
    : "set HF_TOKEN or run `hf auth login`, and leave HF_HUB_DISABLE_IMPLICIT_TOKEN unset";
  const remedies: Record<string, string> = {
    GatedRepo: `The repository is gated: accept its terms at ${settings.endpoint}/${id}, then ${access}.`,
    RevisionNotFound: `The repository has no revision ${revision}. Name a branch, a tag or a full commit hash.`,
  };
  const remedy = isTransient(status)
    ? "Try again later."
    : (remedies[headers["x-error-code"] ?? ""] ??
      `The repository does not exist or is private. Check the id and, if it is private, ${access}.`);
  return failure(`The Hub answered ${status}${words ? `: ${words}` : "."} ${remedy}`, {
    status,
    category: isTransient(status) ? "server" : "user",
    retryAfterMs: retryAfterMs(headers, clock.date()),
  });
}

async function retrying<T>({ signal, maxRetries }: Remote, attempt: () => Promise<T>): Promise<T> {
  let policy: RetryPolicy | undefined;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof TinkerError)) throw error;
      // The policy's time starts at the first fault, so that a slow download which breaks late is still retried.
      policy ??= shortPolicy(maxRetries);
      const delayMs = policy.delayAfter({ error, retryable: error.category !== "user" });
      if (delayMs === undefined) throw error;
      await sleep(delayMs, signal);
    }
  }
}
