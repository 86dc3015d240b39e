import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { clock } from "../../src/runtime/core/clock.js";
import { loadTokenizer, type TransferProgress, tokenizerFor } from "../../src/runtime/tokenizer/index.js";
import { directoryWith, failureOf, tiktokenModel, tokenizerJson } from "./files.js";
import { CONFIG, FIRST, gitHash, type Hub, ID, SECOND, serve, sha256, startHub } from "./hub.js";

/** A timer of every new socket, which is not a wait between retries. */
const SLOW_CONNECT_MS = 1200;
let waits: number[];
// Waits of up to 5 s, which are those between retries, pass at once. Time-outs are longer and run in real time.
beforeEach(() => {
  waits = [];
  const { after, now } = clock;
  vi.spyOn(Math, "random").mockReturnValue(0.5);
  vi.spyOn(clock, "now").mockImplementation(() => waits.reduce((sum, ms) => sum + ms, now()));
  vi.spyOn(clock, "after").mockImplementation((ms, callback) => {
    if (ms > 5000 || ms === SLOW_CONNECT_MS) return after(ms, callback);
    waits.push(ms);
    return after(0, callback);
  });
});
afterEach(() => void vi.restoreAllMocks());

/** Loads as a new process would: under another name, the same disk cache has nothing in memory. */
function loadAfresh(hub: Hub, revision?: string): ReturnType<typeof loadTokenizer> {
  const alias = join(directoryWith(), "alias");
  symlinkSync(hub.cache, alias);
  vi.stubEnv("HF_HUB_CACHE", alias);
  return loadTokenizer(ID, { revision });
}

const lines = (hub: Hub): string[] => hub.requests.map(({ method, url }) => `${method} ${url}`);

/** Sends half of `tokenizer.json` and resolves with the open response. */
function stall(hub: Hub): Promise<ServerResponse> {
  return new Promise((resolve) => {
    hub.intercept = (request, response) => {
      if (!hub.storage.includes(request)) return false;
      hub.intercept = undefined;
      response.writeHead(200, { "content-length": Buffer.byteLength(tokenizerJson()) });
      response.write(tokenizerJson().slice(0, 1000), () => resolve(response));
      return true;
    };
  });
}

test("a mirror's bare 404 means that an optional file is missing, and is not remembered", async () => {
  const hub = await startHub();
  hub.intercept = ({ url }, response) => url?.endsWith(".jinja") && response.writeHead(404).end();
  expect((await loadTokenizer(ID)).encode("ab<end>")).toEqual([256, 257]);
  Object.assign(hub.commits[FIRST] ?? {}, { "chat_template.jinja": "{{ messages }}" });
  hub.intercept = undefined;
  await loadAfresh(hub);
  expect(readFileSync(join(hub.folder, "snapshots", FIRST, "chat_template.jinja"), "utf8")).toBe("{{ messages }}");
});

describe("the disk cache", () => {
  test("has Python's layout, and only data files are fetched", async () => {
    const hub = await startHub();
    Object.assign(hub.commits[FIRST] ?? {}, { "tokenization_acme.py": "code", "tiktoken.model": "unused" });
    expect((await loadTokenizer(ID)).encode("ab<end>")).toEqual([256, 257]);
    expect(lines(hub)).toEqual([
      `HEAD /${ID}/resolve/main/tokenizer_config.json`,
      `GET /${ID}/resolve/${FIRST}/tokenizer_config.json`,
      `HEAD /${ID}/resolve/${FIRST}/chat_template.jinja`,
      `HEAD /${ID}/resolve/${FIRST}/tokenizer.json`,
      `GET /${ID}/resolve/${FIRST}/tokenizer.json`,
    ]);
    expect(readFileSync(join(hub.folder, "refs/main"), "utf8")).toBe(FIRST);
    expect(readdirSync(join(hub.folder, "blobs")).sort()).toEqual([gitHash(CONFIG), sha256(tokenizerJson())].sort());
    expect(readlinkSync(join(hub.folder, "snapshots", FIRST, "tokenizer.json"))).toBe(
      `../../blobs/${sha256(tokenizerJson())}`,
    );
    expect(readdirSync(join(hub.folder, ".no_exist", FIRST))).toEqual(["chat_template.jinja"]);
  });

  test("is read offline when Python filled it with plain files", async () => {
    const hub = await startHub();
    const cache = directoryWith({
      "models--acme--model/refs/main": `${SECOND}\r\n`,
      [`models--acme--model/snapshots/${SECOND}/tokenizer.json`]: tokenizerJson(),
      [`models--acme--model/snapshots/${SECOND}/tokenizer_config.json`]: CONFIG,
    });
    vi.stubEnv("HF_HUB_CACHE", cache).stubEnv("HF_HUB_OFFLINE", "1");
    expect((await loadTokenizer(ID)).specialTokens).toEqual({ eos_token: "<end>" });
    expect(hub.requests).toEqual([]);
  });

  test("costs one request for a branch and none for a commit", async () => {
    const hub = await startHub();
    await loadTokenizer(ID);
    hub.requests.length = 0;
    await loadAfresh(hub, FIRST);
    expect(hub.requests).toEqual([]);
    await loadAfresh(hub);
    expect(hub.requests).toHaveLength(1);
  });

  test("follows a branch that moved, and reuses unchanged contents", async () => {
    const hub = await startHub();
    await loadTokenizer(ID);
    hub.commits[SECOND] = { ...hub.commits[FIRST], "chat_template.jinja": "{{ new }}" };
    hub.refs.main = SECOND;
    expect((await loadAfresh(hub)).chatTemplate).toBe("{{ new }}");
    expect(hub.storage).toHaveLength(1);
    expect(readFileSync(join(hub.folder, "refs/main"), "utf8")).toBe(SECOND);
  });

  test("is used without retries while the Hub is down", async () => {
    const hub = await startHub();
    await loadTokenizer(ID);
    hub.requests.length = 0;
    hub.intercept = (request) => request.socket.destroy();
    expect((await loadAfresh(hub)).encode("ab")).toEqual([256]);
    expect(hub.requests).toHaveLength(1);
  });

  test("keeps the earlier snapshot when an update breaks off", async () => {
    const hub = await startHub();
    await loadTokenizer(ID);
    hub.commits[SECOND] = { "tokenizer.json": tokenizerJson({ added_tokens: [] }) };
    hub.refs.main = SECOND;
    hub.intercept = (request) => hub.storage.includes(request) && request.socket.destroy();
    expect((await loadAfresh(hub)).encode("<end>")).toEqual([257]);
    expect(readFileSync(join(hub.folder, "refs/main"), "utf8")).toBe(FIRST);
  });

  test("has a deleted blob and a damaged reference restored", async () => {
    const hub = await startHub();
    await loadTokenizer(ID);
    rmSync(join(hub.folder, "blobs", sha256(tokenizerJson())));
    writeFileSync(join(hub.folder, "refs/main"), "../../..");
    vi.stubEnv("HF_HUB_OFFLINE", "1");
    await expect(loadAfresh(hub)).rejects.toThrow(/refs.main is not usable: it does not hold a commit hash/);
    vi.stubEnv("HF_HUB_OFFLINE", "0");
    expect((await loadAfresh(hub)).encode("ab")).toEqual([256]);
    expect(readFileSync(join(hub.folder, "refs/main"), "utf8")).toBe(FIRST);
  });

  test("names a damaged file and the remedy", async () => {
    const hub = await startHub();
    await loadTokenizer(ID);
    writeFileSync(join(hub.folder, "blobs", sha256(tokenizerJson())), "{");
    await expect(loadAfresh(hub)).rejects.toThrow(/acme\/model\. .*tokenizer\.json is not usable.*Delete it/);
  });

  test("says what to set when it cannot be written", async () => {
    await startHub();
    vi.stubEnv("HF_HUB_CACHE", join(directoryWith({ file: "" }), "file"));
    expect((await failureOf(loadTokenizer(ID))).message).toMatch(/cannot be written.*HF_HUB_CACHE/);
  });
});

describe("a download", () => {
  test("reports progress up to the whole size, whatever the listener throws", async () => {
    await startHub();
    const seen: TransferProgress[] = [];
    await loadTokenizer(ID, {
      onProgress(progress) {
        seen.push(progress);
        throw new Error("listener");
      },
    });
    const size = Buffer.byteLength(tokenizerJson());
    expect(seen[0]).toEqual({ file: "tokenizer_config.json", loadedBytes: 0, totalBytes: CONFIG.length });
    expect(seen.at(-1)).toEqual({ file: "tokenizer.json", loadedBytes: size, totalBytes: size });
  });

  test.each<[string, (response: ServerResponse) => unknown]>([
    ["a 500", (response) => response.writeHead(500).end()],
    ["a dropped connection", (response) => response.destroy()],
    [
      "a cut body",
      (response) => response.writeHead(200, { "content-length": 999 }).write("{", () => response.destroy()),
    ],
    ["wrong contents", (response) => response.end("<html>Sign in</html>")],
  ])("is retried after %s, and in the end leaves nothing behind", async (_, fault) => {
    const hub = await startHub();
    let faults = 6;
    hub.intercept = (request, response) => hub.storage.includes(request) && faults-- > 0 && [fault(response)];
    expect((await failureOf(loadTokenizer(ID))).category).not.toBe("user");
    expect(hub.storage).toHaveLength(4);
    expect(readdirSync(join(hub.folder, "blobs"))).toEqual([gitHash(CONFIG)]);
    expect(existsSync(join(hub.folder, "refs"))).toBe(false);
    expect((await loadTokenizer(ID)).encode("ab")).toEqual([256]);
  });

  test("is retried when the server falls silent", async () => {
    const hub = await startHub();
    vi.restoreAllMocks();
    vi.stubEnv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5");
    void stall(hub);
    expect((await loadTokenizer(ID)).encode("ab")).toEqual([256]);
    expect(hub.storage.length).toBeGreaterThan(1);
  });

  test("waits as long as a 429 asks", async () => {
    const hub = await startHub();
    hub.intercept = (_, response) => hub.requests.length === 1 && response.writeHead(429, { "retry-after": "5" }).end();
    await loadTokenizer(ID);
    expect(waits).toEqual([5000]);
  });

  test("retries a busy Hub for 30 s", async () => {
    const hub = await startHub();
    hub.intercept = (_, response) => response.writeHead(503).end();
    expect(await failureOf(loadTokenizer(ID))).toMatchObject({ status: 503, category: "server" });
    const waited = waits.reduce((sum, ms) => sum + ms);
    expect(waited).toBeGreaterThan(20_000);
    expect(waited).toBeLessThanOrEqual(30_000);
  });

  test("follows a renamed repository, and takes a revision with slashes", async () => {
    const hub = await startHub();
    hub.refs["refs/pr/1"] = FIRST;
    hub.intercept = ({ url = "" }, response) =>
      url.startsWith("/old/") && response.writeHead(307, { location: url.replace("old", "acme"), etag: "x" }).end();
    await loadTokenizer("old/model", { revision: "refs/pr/1" });
    expect(lines(hub)[0]).toBe("HEAD /old/model/resolve/refs%2Fpr%2F1/tokenizer_config.json");
    expect(readFileSync(join(hub.cache, "models--old--model/refs/refs/pr/1"), "utf8")).toBe(FIRST);
  });

  test("takes Kimi's format at its pinned revision", async () => {
    const hub = await startHub();
    const pinned = "4d01dfe0332d63057c186e0b262165819efb6611";
    hub.commits[pinned] = {
      "tiktoken.model": tiktokenModel(["hi"]),
      "tokenizer_config.json": JSON.stringify({ added_tokens_decoder: { 257: { content: "[BOS]" } } }),
    };
    hub.intercept = (request) => {
      request.url = request.url?.replace("moonshotai/Kimi-K2.5/", `${ID}/`);
    };
    expect((await tokenizerFor("moonshotai/Kimi-K2.5-Text-Only")).encode("[BOS]hi")).toEqual([257, 256]);
  });

  test("sends the token to the Hub and not to storage", async () => {
    const hub = await startHub();
    vi.stubEnv("HF_TOKEN", "hf_secret");
    await loadTokenizer(ID);
    expect(new Set(hub.requests.map(({ headers }) => headers.authorization))).toEqual(new Set(["Bearer hf_secret"]));
    expect(hub.storage.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });

  test("goes through the proxy, except to loopback", async () => {
    const hub = await startHub();
    const proxied: string[] = [];
    const proxy = await serve((request, response) => {
      proxied.push(request.url ?? "");
      response.writeHead(307, { location: hub.url + new URL(request.url ?? "").pathname }).end();
    });
    vi.stubEnv("HTTP_PROXY", proxy).stubEnv("HF_ENDPOINT", "http://hub.invalid");
    await loadTokenizer(ID);
    expect(proxied.map((url) => new URL(url).host)).toEqual(Array(5).fill("hub.invalid"));
  });
});

describe("a load", () => {
  test("is shared by id and revision, with every model name that resolves to it", async () => {
    const hub = await startHub();
    hub.refs.v2 = FIRST;
    const [first, ...others] = await Promise.all([
      loadTokenizer(ID),
      tokenizerFor(`${ID}:peft:1`),
      tokenizerFor(`${ID}/fp8`),
    ]);
    for (const other of [...others, await loadTokenizer(ID)]) expect(other).toBe(first);
    expect(hub.requests).toHaveLength(5);
    expect(await loadTokenizer(ID, { revision: "v2" })).not.toBe(first);
  });

  test("goes on for one caller when another aborts", async () => {
    const hub = await startHub();
    const stalled = stall(hub);
    const controller = new AbortController();
    const [leaving, staying] = [loadTokenizer(ID, { signal: controller.signal }), loadTokenizer(ID)];
    const response = await stalled;
    controller.abort("enough");
    await expect(leaving).rejects.toBe("enough");
    response.end(tokenizerJson().slice(1000));
    expect((await staying).encode("ab")).toEqual([256]);
    expect(hub.storage).toHaveLength(1);
  });

  test("closes the connection when its last caller aborts, and can start again at once", async () => {
    const hub = await startHub();
    vi.stubEnv("HF_HUB_DOWNLOAD_TIMEOUT", "600");
    const stalled = stall(hub);
    const controller = new AbortController();
    const load = loadTokenizer(ID, { signal: controller.signal });
    const response = await stalled;
    const closed = new Promise((resolve) => response.on("close", resolve));
    controller.abort("enough");
    const again = loadTokenizer(ID);
    await expect(load).rejects.toBe("enough");
    await closed;
    expect((await again).encode("ab")).toEqual([256]);
  });

  test("sends nothing if its signal has already aborted", async () => {
    const hub = await startHub();
    await expect(loadTokenizer(ID, { signal: AbortSignal.abort("early") })).rejects.toBe("early");
    await loadTokenizer(ID);
    expect(hub.requests).toHaveLength(5);
  });

  test("prefers a directory of the same name, but never for a model's name", async () => {
    await startHub();
    const directory = directoryWith({ [`${ID}/tokenizer.json`]: tokenizerJson({ added_tokens: [] }) });
    vi.spyOn(process, "cwd").mockReturnValue(directory);
    expect((await loadTokenizer(ID)).addedTokens.size).toBe(0);
    expect((await tokenizerFor(ID)).addedTokens.size).toBe(1);
    const info = async (): Promise<{ tokenizer_id: string }> => ({ tokenizer_id: join(directory, ID) });
    expect((await failureOf(tokenizerFor(ID, { info }))).message).toMatch(/not a Hugging Face id.*loadTokenizer/);
  });
});

describe("a failure names the id and the remedy:", () => {
  test("a gated repository, without repeating the token or retrying", async () => {
    const hub = await startHub();
    const headers = { "x-error-code": "GatedRepo", "x-error-message": "No access for hf_secret" };
    hub.intercept = (_, response) => response.writeHead(403, headers).end();
    expect((await failureOf(loadTokenizer(ID))).message).toMatch(/acme\/model.*gated.*accept its terms.*set HF_TOKEN/);
    vi.stubEnv("HF_TOKEN", "hf_secret");
    const error = await failureOf(loadTokenizer(ID));
    expect(error).toMatchObject({ status: 403, category: "user" });
    expect(error.message).toMatch(/No access for.*is valid and has access/);
    expect(inspect(error)).not.toContain("hf_secret");
    expect(hub.requests).toHaveLength(2);
  });

  test.each<[string, string, string, Record<string, string>, RegExp]>([
    ["a missing repository", "acme/typo", "main", {}, /acme\/typo.*does not exist or is private/],
    ["a missing revision", ID, "v9", {}, /acme\/model.*no revision v9/],
    ["a repository without a vocabulary", ID, "main", {}, /acme\/model.*neither tokenizer\.json nor tiktoken\.model/],
    ["an empty cache offline", ID, "main", { HF_HUB_OFFLINE: "Yes" }, /acme\/model.*not in the cache.*HF_HUB_OFFLINE/],
    ["no server", ID, "main", { HF_ENDPOINT: "http://127.0.0.1:1" }, /acme\/model.*ECONNREFUSED.*HF_ENDPOINT/],
    ["a bare host", ID, "main", { HF_ENDPOINT: "127.0.0.1:1" }, /HF_ENDPOINT must be a URL/],
  ])("%s", async (_, id, revision, env, message) => {
    await startHub({});
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    expect((await failureOf(loadTokenizer(id, { revision }))).message).toMatch(message);
  });

  test.each<[string, number, Record<string, string>, RegExp]>([
    ["a login page", 200, {}, /lacks a usable X-Repo-Commit/],
    ["a commit that leaves the cache", 200, { "x-repo-commit": "../../../x", etag: "e" }, /lacks a usable/],
    ["an ETag that leaves the cache", 200, { "x-repo-commit": FIRST, etag: '"../../../x"' }, /lacks a usable/],
    ["a redirect loop", 302, { location: "/again" }, /tokenizer_config\.json" redirects more than 5 times/],
    ["a redirect to a file", 302, { location: "file:///tokenizer.json" }, /not an HTTP URL.*HF_ENDPOINT/],
  ])("%s", async (_, status, headers, message) => {
    const hub = await startHub();
    hub.intercept = (_, response) => response.writeHead(status, headers).end();
    expect((await failureOf(loadTokenizer(ID))).message).toMatch(message);
    expect(readdirSync(join(hub.cache, ".."))).toEqual([]);
  });

  test("an endless file", async () => {
    const hub = await startHub();
    hub.intercept = ({ method }, response) =>
      method === "GET" && [response.writeHead(200, { "content-length": 2 ** 40 }).write("{")];
    expect((await failureOf(loadTokenizer(ID))).message).toMatch(/too large/);
  });

  test("an id or revision that would change the route, before anything is sent", async () => {
    const hub = await startHub();
    for (const id of ["../x", "a/..", "a/b?c", "a/b#c", "a/%2e%2e", "a\\b", "a--b", "a/b/c/d", "//host/a", "a/b\n"]) {
      await failureOf(tokenizerFor(id));
    }
    for (const revision of ["..", "a/../../b", "/a", "a\\b", "a?b", "%2e", ""]) {
      await expect(loadTokenizer(ID, { revision })).rejects.toMatchObject({ code: "validation" });
    }
    expect(hub.requests).toEqual([]);
  });
});

describe("an expired token", () => {
  async function hubRefusingTokens() {
    const hub = await startHub();
    const headers = { "x-error-message": "User Access Token is expired" };
    hub.intercept = (request, response) => request.headers.authorization && response.writeHead(401, headers).end();
    vi.stubEnv("HF_TOKEN", "hf_expired");
    return hub;
  }

  test("does not block a public repository", async () => {
    const hub = await hubRefusingTokens();
    expect((await loadTokenizer(ID)).specialTokens.eos_token).toBe("<end>");
    expect(hub.requests.filter(({ headers }) => headers.authorization)).toHaveLength(1);
  });

  test("is named as the cause for a private one", async () => {
    const hub = await hubRefusingTokens();
    expect((await failureOf(loadTokenizer("acme/private"))).message).toMatch(
      /Token is expired.*is valid and has access/,
    );
    expect(hub.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer hf_expired", undefined]);
  });
});
