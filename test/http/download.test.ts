import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { clock } from "../../src/runtime/core/clock.js";
import { exchange, fetchJson, readBody } from "../../src/runtime/http/download.js";
import { serve } from "../tokenizer/hub.js";

const options = { name: "the price list", timeoutMs: 20_000 };

test("fetchJson follows a redirect, retries if asked to, and sends the User-Agent", async () => {
  const agents = [];
  const url = await serve(({ url, headers }, response) => {
    agents.push(headers["user-agent"]);
    if (agents.length === 1) response.writeHead(503, { "retry-after": "0" }).end();
    else if (url === "/") response.writeHead(302, { location: "/moved" }).end();
    else response.end('{"a":1}');
  });
  expect(await fetchJson(url, { ...options, maxRetries: 1 })).toEqual({ a: 1 });
  expect(agents).toEqual(Array(3).fill(expect.stringMatching(/^tinkex\/\d/)));
});

test.each([
  ["api_status", (response) => response.writeHead(404).end("{}")],
  ["invalid_response", (response) => response.end("<html>")],
  ["invalid_response", (response) => response.writeHead(200, { "content-length": 2 ** 30 }).write("{")],
  ["timeout", (response) => response.write("{"), 50],
])("fetchJson fails with %s and names the document", async (code, answer, timeoutMs = options.timeoutMs) => {
  const url = await serve((_, response) => answer(response));
  const problem = expect.stringContaining("the price list");
  await expect(fetchJson(url, { ...options, timeoutMs })).rejects.toMatchObject({ code, problem });
});

test("fetchJson rejects with the reason of an abort", async () => {
  const controller = new AbortController();
  const url = await serve(() => controller.abort("mine"));
  await expect(fetchJson(url, { ...options, signal: controller.signal })).rejects.toBe("mine");
});

test("each redirect and the start of the body get the whole time limit", async () => {
  let now = 0;
  let timer;
  vi.spyOn(clock, "now").mockImplementation(() => now);
  vi.spyOn(clock, "after").mockImplementation((ms, callback) => {
    timer = { at: now + ms, callback };
    return () => {};
  });
  onTestFinished(() => vi.restoreAllMocks());
  const pass = (ms) => {
    now += ms;
    if (timer.at <= now) timer.callback();
  };
  const fetch = async (url) => {
    pass(700);
    return url.endsWith("/file") ? new Response("done") : Response.redirect("http://127.0.0.1/file");
  };
  const transfer = {
    settings: { attemptTimeoutMs: 1000, fetch },
    signal: new AbortController().signal,
    method: "GET",
    name: "file",
  };
  const download = (silentMs) =>
    exchange(transfer, { url: new URL("http://127.0.0.1/start") }, (reply) => {
      pass(silentMs);
      return readBody("file", reply, 100);
    });
  expect(String(await download(700))).toBe("done");
  await expect(download(1000)).rejects.toMatchObject({ code: "timeout" });
});

test("without a client, connecting may take as long as the caller's time limit", async () => {
  const timers = new Set();
  let now = 0;
  vi.spyOn(clock, "now").mockImplementation(() => now);
  vi.spyOn(clock, "after").mockImplementation((ms, callback) => {
    const timer = { ms, callback };
    timers.add(timer);
    return () => timers.delete(timer);
  });
  // The server never answers the TLS handshake. When that has begun, the earliest timer fires.
  const fireEarliest = () => {
    const [{ ms, callback }] = [...timers].sort((a, b) => a.ms - b.ms);
    now += ms;
    callback();
  };
  const server = createServer((socket) => socket.on("error", () => {}).once("data", fireEarliest));
  onTestFinished(() => {
    vi.restoreAllMocks();
    server.close();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `https://127.0.0.1:${server.address().port}`;
  await expect(fetchJson(url, options)).rejects.toMatchObject({ code: "timeout" });
});
