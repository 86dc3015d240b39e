import * as api from "tinkex/api";
import { expect, test } from "vitest";
import { batch, deferred, prompt, scriptedApi, scriptedTraining } from "../support/clients.js";

const POOLS = [
  ["training", 5, "optim_step", (client) => api.optimStep(client, { model_id: "m", seq_id: 1, adam_params: {} })],
  ["sampling", 100, "asample", (client) => api.sampleAsync(client, prompt())],
  ["session", 5, "session_heartbeat", (client) => api.sessionHeartbeat(client, { session_id: "s" })],
  ["futures", 50, "retrieve_future", (client) => api.retrieveFuture(client, { request_id: "r" })],
  ["telemetry", 5, "telemetry", (client) => api.sendTelemetry(client, {})],
  ["default", 10, "healthz", (client) => api.checkHealth(client)],
];

test.each(POOLS)("the %s pool has %d connections, and filling it holds up no other", async (_, size, route, call) => {
  const release = deferred();
  const { time, server, client } = await scriptedApi({ telemetry: () => ({ json: { status: "accepted" } }) });
  const usual = server.script[route];
  server.script[route] = () => ({ ...usual?.(), until: release });
  const calls = Array.from({ length: size + 20 }, () => call(client));
  await expect.poll(() => server.requests.length).toBe(size);
  await time.advance(0);
  expect(server.stats.connections).toBe(size);

  await Promise.all(POOLS.filter((pool) => pool[2] !== route).map((pool) => pool[3](client)));
  release.resolve();
  await Promise.all(calls);
  expect(server.to(route)).toHaveLength(size + 20);
  expect(server.stats.connections).toBe(size + 5);
});

test("the wait for a connection does not count against attemptTimeoutMs", async () => {
  const { time, server, client } = await scriptedApi(
    { healthz: () => ({ delayMs: 900 }) },
    { pools: { default: 1 }, attemptTimeoutMs: 1000, maxRetries: 0 },
  );
  await time.run(Promise.all(Array.from({ length: 5 }, () => api.checkHealth(client))));
  expect(server.requests.map(({ at }) => at)).toEqual([0, 900, 1800, 2700, 3600]);
  expect(server.stats.connections).toBe(1);
});

test("a call that is aborted in the queue is never sent", async () => {
  const { time, server, client } = await scriptedApi({ healthz: () => ({ delayMs: 900 }) }, { pools: { default: 1 } });
  const controller = new AbortController();
  const [first, second, third] = [undefined, controller.signal, undefined].map((signal) =>
    api.checkHealth(client, {}, { signal }),
  );
  await time.advance(100);
  controller.abort("no");
  await expect(second).rejects.toBe("no");
  await time.run(Promise.all([first, third]));
  expect(server.requests).toHaveLength(2);
});

test("a training poll does not wait behind sampling polls", async () => {
  const hold = ({ json }) => (json.request_id.startsWith("p:") ? { hang: true } : undefined);
  const { time, server, service, training } = await scriptedTraining({ retrieve_future: hold });
  const sampler = await service.createSamplingClient({ base_model: "b" });
  for (let i = 0; i < 80; i++) sampler.sample(prompt()).catch(() => {});
  await time.advance(0);
  expect(server.stats.mostAtOnce.retrieve_future).toBe(50);
  await time.run(training.forwardBackward(batch()));
  expect(time.now).toBe(0);
});

test.each([
  ["createModel", "session"],
  ["forwardBackward", "training"],
  ["saveWeights", "training"],
  ["createSamplingSession", "session"],
  ["sampleAsync", "sampling"],
  ["retrieveFuture", "futures"],
  ["getInfo", "default"],
])("the clients send %s through the %s pool", async (operation, pool) => {
  const { service, training, events } = await scriptedTraining();
  await Promise.all([training.forwardBackward(batch()), training.saveState({ name: "a" }), training.getInfo()]);
  await (await service.createSamplingClient({ base_model: "b" })).sample(prompt());
  expect(events["request:stop"].find((event) => event.operation === operation).pool).toBe(pool);
});
