import { createSecureServer } from "node:http2";
import { checkHealth, getClientConfig, getDynamicConfig } from "tinkex/api";
import { expect, test } from "vitest";
import { apiFor, prompt, scriptedApi, scriptedSampler } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

const PARAMS = { sdk_version: "0.39.0" };

test("a spare socket that is not used is closed after 4 s", async () => {
  const { time, server, client } = await scriptedApi();
  await getClientConfig(client, PARAMS);
  await expect.poll(() => server.sockets.size).toBe(2);
  await time.advance(4000);
  await expect.poll(() => [...server.sockets].map(({ remotePort }) => remotePort)).toEqual([server.requests[0].port]);
});

test("closing the client closes its spare sockets", async () => {
  const { time, server, client } = await scriptedApi();
  await getClientConfig(client, PARAMS);
  await expect.poll(() => server.sockets.size).toBe(2);
  await client.close();
  await expect.poll(() => server.sockets.size).toBe(0);
  expect(time.timers).toBe(0);
});

test.each(["destroy", "resetAndDestroy"])("spare sockets that the server ends with %s cost no retry", async (end) => {
  const { time, server, sampler, events } = await scriptedSampler();
  await time.advance(0);
  const timers = time.timers;
  const unused = [...server.sockets].filter(({ bytesRead }) => bytesRead === 0);
  expect(unused.length).toBeGreaterThan(0);
  for (const socket of unused) socket[end]();
  // A spare's timer is cancelled when the client notices.
  await expect.poll(() => time.timers).toBe(timers - unused.length);
  await time.run(sampler.sample(prompt()));
  expect(events.retry).toEqual([]);
});

test("a spare socket that an HTTP/2 server has closed costs no retry, although its frames are unread", async () => {
  const sessions = new Map();
  const server = await scriptedServer({}, (handler) =>
    createSecureServer(JSON.parse(process.env.TEST_TLS), handler).on("session", (session) =>
      sessions.set(session.socket.remotePort, session),
    ),
  );
  const { client, events } = apiFor(server);
  await getClientConfig(client, PARAMS);
  await expect.poll(() => sessions.size).toBe(2);
  sessions.delete(server.requests[0].port);
  for (const session of sessions.values()) session.destroy();
  await expect.poll(() => server.sockets.size).toBe(1);
  // A round trip on the other connection, by whose end the client has been told.
  await getDynamicConfig(client, PARAMS);
  await checkHealth(client);
  expect(events.retry).toEqual([]);
});
