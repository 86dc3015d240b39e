import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { directoryWith, type Files, tokenizerJson } from "./files.js";

/** The one repository that the stand-in serves. */
export const ID = "acme/model";
/** The commit that `main` starts at. */
export const FIRST = "1".repeat(40);
/** A commit for tests to add. */
export const SECOND = "2".repeat(40);
/** The default `tokenizer_config.json`. */
export const CONFIG = JSON.stringify({ eos_token: "<end>" });

/** A stand-in for the Hub that serves one repository, and the empty cache that the test's environment points at. */
export interface Hub {
  url: string;
  cache: string;
  /** The repository's folder in the cache. */
  folder: string;
  refs: Record<string, string>;
  commits: Record<string, Files>;
  /** What reached the Hub, and what reached the other origin that stores `tokenizer.json`. */
  requests: IncomingMessage[];
  storage: IncomingMessage[];
  /** Sees every request first, and returns something truthy if it answers. */
  intercept?: ((request: IncomingMessage, response: ServerResponse) => unknown) | undefined;
}

/** The ETag of a large file. */
export const sha256 = (contents: string | Buffer): string => createHash("sha256").update(contents).digest("hex");

/** The ETag of a small file. */
export const gitHash = (contents: string | Buffer): string =>
  createHash("sha1")
    .update(`blob ${Buffer.byteLength(contents)}\0`)
    .update(contents)
    .digest("hex");

/** Serves on loopback until the test ends. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Starts the stand-in with these files at `main`, and points the environment at it. */
export async function startHub(
  files: Files = { "tokenizer.json": tokenizerJson(), "tokenizer_config.json": CONFIG },
): Promise<Hub> {
  const send = (response: ServerResponse, contents: string | Buffer = ""): void =>
    void response.setHeader("content-length", Buffer.byteLength(contents)).end(contents);
  const storage = await serve((request, response) => {
    hub.storage.push(request);
    if (!hub.intercept?.(request, response))
      send(response, hub.commits[request.url?.slice(1) ?? ""]?.["tokenizer.json"]);
  });
  const url = await serve((request, response) => {
    hub.requests.push(request);
    if (hub.intercept?.(request, response)) return;
    const [, id, revision = "", file = ""] = /^\/(.+)\/resolve\/([^/]+)\/([^/]+)$/.exec(request.url ?? "") ?? [];
    const commit = hub.refs[decodeURIComponent(revision)] ?? revision;
    const contents = hub.commits[commit]?.[file];
    if (id !== ID) return void response.writeHead(401, { "x-error-code": "RepoNotFound" }).end();
    if (!hub.commits[commit]) return void response.writeHead(404, { "x-error-code": "RevisionNotFound" }).end();
    response.setHeader("x-repo-commit", commit);
    if (contents === undefined) return void response.writeHead(404, { "x-error-code": "EntryNotFound" }).end();
    if (file !== "tokenizer.json") return send(response.setHeader("etag", `W/"${gitHash(contents)}"`), contents);
    const linked = { "x-linked-etag": `"${sha256(contents)}"`, "x-linked-size": Buffer.byteLength(contents) };
    response.writeHead(302, { ...linked, etag: '"of-the-redirect"', location: `${storage}/${commit}` }).end();
  });
  const home = directoryWith();
  const cache = join(home, "hub");
  const folder = join(cache, "models--acme--model");
  const hub: Hub = {
    url,
    cache,
    folder,
    refs: { main: FIRST },
    commits: { [FIRST]: files },
    requests: [],
    storage: [],
  };
  vi.stubEnv("HF_ENDPOINT", url).stubEnv("HF_HOME", home);
  onTestFinished(() => void vi.unstubAllEnvs());
  return hub;
}
