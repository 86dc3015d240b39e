import { createSecureServer } from "node:http2";
import { Client } from "undici";
import { expect, onTestFinished, test, vi } from "vitest";
import { KEY } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

const INTERNAL = "undici/lib/dispatcher/client.js";

/** Loads the package afresh with undici's internal file replaced, and sends 20 requests over HTTP/2. */
async function sendWith(internal) {
  vi.resetModules();
  vi.doMock(INTERNAL, internal);
  onTestFinished(() => {
    vi.doUnmock(INTERNAL);
    vi.resetModules();
  });
  const { checkHealth, createClient } = await import("tinkex/api");
  const server = await scriptedServer({}, (handler) => createSecureServer(JSON.parse(process.env.TEST_TLS), handler));
  await using client = createClient({ baseUrl: server.baseUrl, apiKey: KEY, telemetry: false });
  const replies = await Promise.all(Array.from({ length: 20 }, () => checkHealth(client)));
  expect([replies, server.stats.connections]).toEqual([Array(20).fill({ status: "ok" }), 1]);
  return (await import("../../src/runtime/http/pool/undici.js")).loadUndici();
}

test.each([
  ["is missing", () => Promise.reject(new Error("Cannot find module"))],
  ["exports something else", () => ({ default: class {} })],
])("the public Client is used if undici's internal file %s", async (_, internal) => {
  expect((await sendWith(internal)).Client).toBe(Client);
});

test("the private stream limit is not read once it has another meaning", async () => {
  class Changed extends Client {
    constructor(url, options) {
      super(url, { ...options, maxConcurrentStreams: 50 });
    }
  }
  const undici = await sendWith(() => ({ default: Changed }));
  expect(undici.Client).toBe(Changed);
  expect(undici.streamLimitOf(new Changed("http://127.0.0.1:1"))).toBeUndefined();
});
