import { fork } from "node:child_process";
import { getEventListeners, once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { ServiceClient } from "tinkex";
import { expect, onTestFinished, test } from "vitest";
import { clock } from "../../src/runtime/core/clock.js";
import { KEY, prompt } from "../support/clients.js";

async function start(options) {
  const child = fork("test/slow/server.ts", [JSON.stringify(options)], { execArgv: ["--import", "tsx"] });
  const [baseUrl] = await once(child, "message");
  const warnings = [];
  const service = new ServiceClient({ baseUrl, apiKey: KEY, logger: { warn: (line) => warnings.push(line) } });
  onTestFinished(() => service.close({ abandon: true }).finally(() => child.kill()));
  const ask = async (message) => child.send(message) && (await once(child, "message"))[0];
  const [training, sampler] = await Promise.all([
    service.createLoraTrainingClient({ base_model: "b" }),
    service.createSamplingClient({ base_model: "b" }),
  ]);
  return { service, training, sampler, ask, warnings };
}

const CASES = [false, true].flatMap((tls) => [false, true].map((batched) => ({ tls, batched })));

test.each(CASES)(
  "20,000 samples at once all complete, beside heartbeats and training (HTTP/2: $tls, batched: $batched)",
  async ({ tls, batched }) => {
    const { service, training, sampler, ask, warnings } = await start({
      tls,
      pushBack: true,
      config: { sample_use_retrieve_futures: batched },
    });
    const heartbeats = [];
    const opened = performance.now();
    service.on(
      "request:stop",
      ({ operation, result }) => operation === "sessionHeartbeat" && heartbeats.push({ result, at: performance.now() }),
    );
    const results = Promise.all(Array.from({ length: 20_000 }, (_, i) => sampler.sample(prompt(i))));

    // No sample can end yet, so whatever shared a connection with them would wait for ever.
    while (heartbeats.length === 0) await Promise.all([training.optimStep({}), setTimeout(100)]);
    await ask("release");

    expect((await results).map(({ sequences }) => sequences[0].tokens[0])).toEqual(
      Array.from({ length: 20_000 }, (_, i) => i),
    );
    const stats = await ask("stats");
    expect(stats).toMatchObject({ samples: 20_000 });
    expect(stats.refused).toBeGreaterThan(0);
    expect(stats.mostSockets).toBeLessThanOrEqual(tls ? 60 : 165);
    expect(warnings.filter((line) => !line.includes("429"))).toEqual([]);
    // They are due every 10 s, and none may be missed.
    const late = heartbeats.filter(
      ({ result, at }, i) => result !== "ok" || at - (heartbeats[i - 1]?.at ?? opened) > 20_000,
    );
    expect(late).toEqual([]);
  },
);

test.each([false, true])("nothing accumulates over 100,000 calls (batched: %s)", async (batched) => {
  const { after } = clock;
  const timers = new Set();
  clock.after = (ms, callback) => {
    const cancel = after(ms, () => timers.delete(cancel) && callback());
    timers.add(cancel);
    return () => timers.delete(cancel) && cancel();
  };
  onTestFinished(() => void Object.assign(clock, { after }));
  const { training, sampler, ask } = await start({ config: { sample_use_retrieve_futures: batched } });
  await ask("release");

  const { signal } = new AbortController();
  async function heapAfter(rounds) {
    for (let round = 0; round < rounds; round++) {
      const calls = Array.from({ length: 500 }, (_, i) =>
        i % 10 === 0 ? training.optimStep({}, { signal }) : sampler.sample(prompt(i), { signal }),
      );
      await Promise.all(calls);
    }
    await setTimeout(100);
    gc();
    return process.memoryUsage().heapUsed;
  }
  const warm = await heapAfter(20);
  // 2 MB would be some 20 bytes for each call.
  expect((await heapAfter(180)) - warm).toBeLessThan(2e6);
  expect(getEventListeners(signal, "abort")).toEqual([]);
  // Each of the five pools, the heartbeat and the sampler's watchdog keep one. A heartbeat under way may have a second.
  expect(timers.size).toBeLessThanOrEqual(7 + 1);
});
