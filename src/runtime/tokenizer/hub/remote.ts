// Requests to the Hugging Face Hub.
import { createHash } from "node:crypto";
import { reword, TinkerError } from "../../core/errors.js";
import {
  exchangeWithRetries,
  readBody,
  type StreamReply,
  standaloneSettings,
  statusDetails,
  transferError,
} from "../../http/download.js";
import { isTransient, serverWords } from "../../http/failure.js";
import { failure } from "../failure.js";
import type { LoadContext } from "../shared.js";
import { isBlobName, isCommit } from "./names.js";
import type { Settings } from "./settings.js";

/** About ten times the largest known tokenizer file. */
const MAX_FILE_BYTES = 2 ** 28;

/** What every request for one repository's files needs. */
export interface Remote extends LoadContext {
  settings: Settings;
  id: string;
  token: string | undefined;
  maxRetries: number;
}

/** The commit that a revision points to, and a file's ETag there. Without an `etag`, that commit has no such file. */
export interface FileInfo {
  commit: string;
  etag?: string;
}

const etagOf = ({ headers }: StreamReply): string =>
  (headers["x-linked-etag"] ?? headers.etag ?? "").replace(/^W\/|"/g, "");

export function lookUp(remote: Remote, revision: string, file: string): Promise<FileInfo> {
  return request(remote, "HEAD", [revision, file], async (reply) => {
    const { status, headers } = reply;
    const commit = isCommit(revision) ? revision : (headers["x-repo-commit"] ?? "");
    const etag = etagOf(reply);
    const absent = status === 404 && headers["x-error-code"] === "EntryNotFound";
    if (status >= 400 && !absent) throw statusError(remote, reply, revision);
    if (isCommit(commit) && (absent || isBlobName(etag))) return absent ? { commit } : { commit, etag };
    throw failure(`The reply about ${file} lacks a usable X-Repo-Commit or ETag.`, {
      hint: "Check that HF_ENDPOINT is a Hugging Face Hub, and that no proxy or login page intercepts requests.",
    });
  });
}

/** Fetches a file into memory, so that an interrupted download leaves nothing in the cache. */
export function download(remote: Remote, commit: string, file: string, etag: string): Promise<Buffer> {
  return request(remote, "GET", [commit, file], async (reply) => {
    if (reply.status !== 200) throw statusError(remote, reply, commit);
    const bytes = await readBody(file, reply, MAX_FILE_BYTES, (loadedBytes, totalBytes) =>
      remote.report({ file, loadedBytes, totalBytes }),
    );
    if (matchesEtag(bytes, etag)) return bytes;
    throw transferError({ method: "GET", name: file }, "does not match its checksum.", { code: "connection" });
  });
}

async function request<T>(
  { settings, id, token, maxRetries, signal }: Remote,
  method: "HEAD" | "GET",
  [revision, name]: [revision: string, file: string],
  read: (reply: StreamReply) => Promise<T>,
): Promise<T> {
  const { endpoint, timeoutMs } = settings;
  if (!/^https?:\/\/[^@?#]+$/i.test(endpoint) || !URL.canParse(endpoint)) {
    throw failure("HF_ENDPOINT must be a URL such as https://huggingface.co, without a password or a query.");
  }
  const url = new URL(`${endpoint}/${id}/resolve/${encodeURIComponent(revision)}/${name}`);
  // Compression would change the ETag and the length.
  const headers = { "accept-encoding": "identity", ...(token && { authorization: `Bearer ${token}` }) };
  // The redirect to storage describes the file. That of a renamed repository does not, and is followed.
  const isAnswer = (reply: StreamReply): boolean =>
    method === "HEAD" && Boolean(reply.headers["x-repo-commit"] && etagOf(reply));
  const transfer = { settings: standaloneSettings(timeoutMs[method], maxRetries), signal, method, name };
  return exchangeWithRetries(transfer, () => ({ url, headers, isAnswer }), read).catch((error: unknown) => {
    if (!(error instanceof TinkerError) || error.code === "tokenizer" || error.code === "config") throw error;
    const hint = "Check the network, any proxy and HF_ENDPOINT, or load the tokenizer from a directory.";
    throw reword(error, error.problem, {
      code: "tokenizer",
      category: error.code === "invalid_response" ? "user" : "unknown",
      hint,
    });
  });
}

/** The Hub's ETag is the SHA-256 of a large file and the Git object id of a small one. A mirror's may be anything. */
function matchesEtag(bytes: Buffer, etag: string): boolean {
  const is = (hash: string, prefix = ""): boolean =>
    createHash(hash).update(prefix).update(bytes).digest("hex") === etag;
  if (/^[0-9a-f]{64}$/.test(etag)) return is("sha256");
  return !isCommit(etag) || is("sha1", `blob ${bytes.length}\0`) || is("sha1");
}

function statusError({ id, token, settings }: Remote, reply: StreamReply, revision: string): TinkerError {
  const { status, headers } = reply;
  const said = headers["x-error-message"];
  const words = serverWords(token ? said?.replaceAll(token, "[token]") : said);
  const access = token
    ? "check that the token (HF_TOKEN, or the one from `hf auth login`) is valid and has access"
    : "set HF_TOKEN or run `hf auth login`, and leave HF_HUB_DISABLE_IMPLICIT_TOKEN unset";
  const hints: Record<string, string> = {
    GatedRepo: `The repository is gated: accept its terms at ${settings.endpoint}/${id}, then ${access}.`,
    RevisionNotFound: `The repository has no revision ${revision}. Name a branch, a tag or a full commit hash.`,
  };
  const hint =
    hints[headers["x-error-code"] ?? ""] ??
    `The repository does not exist or is private. Check the id and, if it is private, ${access}.`;
  return failure(`The Hub answered ${status}${words ? `: ${words}` : "."}`, {
    ...statusDetails(reply),
    code: "tokenizer",
    ...(!isTransient(status) && { category: "user", hint }),
  });
}
