import { getEventListeners } from "node:events";
import { ModelInput } from "tinkex";
import { expect, test } from "vitest";
import { clock, sleep } from "../../src/runtime/core/clock.js";
import { failure, flags, prompt, scriptedSampler } from "../support/clients.js";
import { slowTest } from "../support/effort.js";

const many = (sampler, length, params = prompt(), options = {}) =>
  Array.from({ length }, () => sampler.sample(params, options));
const times = (server) => [...new Set(server.to("asample").map(({ at }) => at))];
const sentAt = (server, ms) => server.to("asample").filter(({ at }) => at === ms).length;
const long = (length) => ({ prompt: ModelInput.fromTokens(Array(length).fill(1)), sampling_params: {} });

test.each([
  [{ "retry-after": "7" }, prompt(), 7000],
  [{}, prompt(), 1000],
  [{}, long(13_200), 5000],
])("one 429 with %j makes every sampler of the session wait", async (headers, first, ms) => {
  const { time, server, service, sampler } = await scriptedSampler({ asample: [{ status: 429, headers }] });
  const other = await service.createSamplingClient({ base_model: "b" });
  const calls = many(sampler, 1, first);
  await time.advance(10);
  await time.run(Promise.all([...calls, ...many(sampler, 5), ...many(other, 5)]));
  expect(times(server)).toEqual([0, ms]);
});

test("for 10 s after a back-off, only 10 submissions go at once", async () => {
  const { time, server, sampler } = await scriptedSampler({
    asample: ({ count }) => (count === 1 ? { status: 429 } : { delayMs: 4000 }),
  });
  const first = sampler.sample(prompt());
  await time.advance(10);
  await time.run(Promise.all([first, ...many(sampler, 79)]));
  expect([1000, 5000, 9000, 13_000].map((ms) => sentAt(server, ms))).toEqual([10, 10, 10, 50]);
});

slowTest.each([
  ["the sampling pool", {}, {}, prompt(), 100],
  ["400", {}, { pools: { sampling: 500 } }, prompt(), 400],
  ["the byte budget", { sample_dispatch_bytes_semaphore_size: 2500 }, {}, long(100), 3],
  ["one, for a prompt past the budget", { sample_dispatch_bytes_semaphore_size: 10 }, {}, long(100), 1],
])("submissions at once are limited to %s", async (_, config, options, params, most) => {
  const { time, server, sampler } = await scriptedSampler(
    { ...flags(config), asample: () => ({ delayMs: 100 }) },
    options,
  );
  await time.run(Promise.all(many(sampler, most + 20, params)));
  expect(server.stats.mostAtOnce.asample).toBe(most);
});

test("a sampler has only so many unfinished samples", async () => {
  const { time, server, sampler } = await scriptedSampler({
    ...flags({ sample_max_concurrent_requests: 4 }),
    retrieve_future: () => ({ delayMs: 1000 }),
  });
  await time.run(Promise.all(many(sampler, 10)));
  expect([0, 1000, 2000].map((ms) => sentAt(server, ms))).toEqual([4, 4, 2]);
});

test("a persistent 429 warns, and does not count as an outage", async () => {
  const { time, sampler, warnings } = await scriptedSampler(
    { asample: () => (clock.now() < 100_000 ? { status: 429 } : undefined) },
    { outageMs: 10_000 },
  );
  await time.run(Promise.all(many(sampler, 3)));
  expect(warnings("rate_limited")).toHaveLength(2);
});

test.each(["asample", "retrieve_future"])(
  "an outage of %s ends every waiting sample at once, not one batch after another",
  async (route) => {
    const script = { ...flags({ sample_max_concurrent_requests: 10 }), [route]: () => ({ status: 503 }) };
    const { time, server, sampler } = await scriptedSampler(script, {
      outageMs: 20_000,
      pools: { sampling: 4, futures: 2 },
    });
    const errors = await time.run(Promise.all(many(sampler, 200).map(failure)));
    expect(errors).toMatchObject(
      Array(200).fill({ status: 503, message: expect.stringContaining("No sample has got through for 20 s") }),
    );
    expect(time.now).toBeLessThanOrEqual(20_050);
    server.script[route] = [{ status: 503 }];
    await time.run(sampler.sample(prompt()));
  },
);

test("one sample that always meets a 500 fails alone", async () => {
  const script = {
    asample: ({ json }) => (json.seq_id === 0 ? { status: 500 } : undefined),
    "poll p:1": () => (clock.now() < 60_000 ? { status: 408, delayMs: 5000 } : undefined),
  };
  const { time, sampler } = await scriptedSampler(script, { outageMs: 20_000 });
  expect((await time.run(Promise.allSettled(many(sampler, 2)))).map(({ status }) => status)).toEqual([
    "rejected",
    "fulfilled",
  ]);
});

test("a shared signal has one listener while samples are pending, and none afterwards", async () => {
  const { time, sampler } = await scriptedSampler();
  const { signal } = new AbortController();
  // The first sample opens the pools, whose timers stay. Those of the spare sockets end.
  await sampler.sample(prompt());
  await time.advance(4000);
  const timers = time.timers;
  const calls = many(sampler, 200, prompt(), { signal });
  expect(getEventListeners(signal, "abort")).toHaveLength(1);
  await Promise.all(calls);
  expect([getEventListeners(signal, "abort").length, time.timers]).toEqual([0, timers]);
});

test("a sampler at its limit does not hold up another, and aborted samples free their places", async () => {
  const { time, server, service, sampler } = await scriptedSampler({
    ...flags({ sample_max_concurrent_requests: 2 }),
    retrieve_future: () => ({ delayMs: 1000 }),
  });
  const other = await service.createSamplingClient({ base_model: "b" });
  const controller = new AbortController();
  const aborted = Promise.allSettled(many(sampler, 5, prompt(), { signal: controller.signal }));
  const calls = Promise.all([...many(sampler, 4), ...many(other, 2)]);
  await time.advance(100);
  controller.abort();
  await time.run(Promise.all([aborted, calls]));
  expect([0, 100, 1100].map((ms) => sentAt(server, ms))).toEqual([4, 2, 2]);
});

test("a sample that middleware delays into a pause waits for the end of the pause", async () => {
  let seen = 0;
  const delaySecond = (next) => async (call) => {
    if (call.operation === "sampleAsync" && ++seen === 2) await sleep(500);
    return next(call);
  };
  const { time, server, sampler } = await scriptedSampler(
    { asample: [{ status: 429 }] },
    { middleware: [delaySecond] },
  );
  await time.run(Promise.all(many(sampler, 2)));
  expect(times(server)).toEqual([0, 1000]);
});

test("a sample that middleware refuses gives back its slot and its bytes", async () => {
  let seen = 0;
  const refuseFirst = (next) => (call) =>
    call.operation === "sampleAsync" && ++seen === 1 ? Promise.reject(new Error("no")) : next(call);
  const { time, sampler } = await scriptedSampler(flags({ sample_dispatch_bytes_semaphore_size: 1 }), {
    middleware: [refuseFirst],
    pools: { sampling: 1 },
  });
  const outcomes = await time.run(Promise.allSettled(many(sampler, 3)));
  expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled", "fulfilled"]);
});
