import { checkHealth, copyWeights, sessionHeartbeat } from "tinkex/api";
import { expect, test } from "vitest";
import { clock } from "../../src/runtime/core/clock.js";
import { failure, scriptedApi, scriptedService } from "../support/clients.js";

const until = (ms, status) => () => (clock.now() < ms ? { status } : undefined);

test.each([429, 502, 503, 504])("start-up survives 29 s of status %d", async (status) => {
  const script = { "client/config": until(29_000, status), create_session: until(58_000, status) };
  const { time, service } = await scriptedService(script);
  expect((await time.run(service.createSamplingClient({ base_model: "b" }))).samplerId).toBe("p");
});

test("a REST change survives 29 s of 503", async () => {
  const route = "training_runs/r/checkpoints/weights/a";
  const { time, server, service } = await scriptedService({ [route]: until(29_000, 503) });
  await time.run(service.rest.deleteCheckpoint({ path: "tinker://r/weights/a" }));
  expect(server.to(route).at(-1).at).toBeGreaterThanOrEqual(29_000);
});

test.each([{}, { "retry-after": "0" }])("a busy server with headers %j gets 30 s and few requests", async (headers) => {
  const { time, server, client } = await scriptedApi({ healthz: () => ({ status: 503, headers }) });
  expect(await failure(time.run(checkHealth(client)))).toMatchObject({ status: 503 });
  expect(time.now).toBeCloseTo(30_000);
  expect(server.requests.length).toBeLessThan(20);
});

test.each([
  ["an explicit maxRetries on the client", { status: 503 }, { maxRetries: 2 }, {}, 3],
  ["an explicit maxRetries on the call", { status: 429 }, {}, { maxRetries: 1 }, 2],
  ["a wrong key", { status: 401 }, {}, {}, 1],
  ["a wrong URL", { status: 404 }, {}, {}, 1],
  ["a missing route", { status: 501 }, {}, {}, 3],
  ["a server that forbids retries", { status: 503, headers: { "x-should-retry": "false" } }, {}, {}, 1],
])("%s does not wait for the window", async (_, step, onClient, onCall, attempts) => {
  const { time, server, client } = await scriptedApi({ healthz: () => step }, onClient);
  await failure(time.run(checkHealth(client, {}, onCall)));
  expect(server.requests).toHaveLength(attempts);
});

test("an operation with x-retry: none is not retried for a busy server", async () => {
  const { time, server, client } = await scriptedApi({ session_heartbeat: () => ({ status: 503 }) });
  await failure(time.run(sessionHeartbeat(client, { session_id: "s" })));
  expect(server.requests).toHaveLength(1);
});

test("a copy waits for the window only on a status that shows it was not made", async () => {
  const { time, server, client } = await scriptedApi({ copy_weights: () => ({ status: 504 }) });
  const copy = () => failure(time.run(copyWeights(client, { source_path: "tinker://r/weights/a" })));
  await copy();
  expect(server.requests).toHaveLength(3);
  server.script.copy_weights = () => ({ status: 503 });
  const start = time.now;
  await copy();
  expect(time.now - start).toBeCloseTo(30_000);
});
