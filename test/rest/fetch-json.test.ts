import { expect, test } from "vitest";
import { fetchJson } from "../../src/runtime/http/download.js";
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
