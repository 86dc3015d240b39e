import { expect, test } from "vitest";
import { clock } from "../../src/runtime/core/clock.js";
import { failure, flags, gaps, scriptedService, scriptedTraining } from "../support/clients.js";
import { someOf } from "../support/effort.js";

const MINUTE = 60_000;
const until = (ms, step) => () => (clock.now() < ms ? step : undefined);

test.each([
  ["a submission", "optim_step"],
  ["a poll", "poll m:1"],
])("%s survives nine minutes of failures, and warns once a minute", async (_, route) => {
  const faults = [{ status: 503 }, { drop: true }, { text: "<html>" }, { cut: true }, { status: 400 }];
  const step = ({ count }) => (clock.now() < 9 * MINUTE ? faults[count % faults.length] : undefined);
  const { time, server, training, warnings, log } = await scriptedTraining({ [route]: step });
  await time.run(training.optimStep({}));
  expect(new Set(server.to("optim_step").map(({ body }) => `${body}`)).size).toBe(1);
  expect(warnings("outage").length).toBeGreaterThanOrEqual(8);
  expect(log.length).toBeLessThanOrEqual(10);
  expect(log[0]).toMatch(/Retrying for up to 59\d s more\. POST \/api\/v1\//);
});

test.each([
  ["a submission", "optim_step", undefined, 10 * MINUTE],
  ["a poll", "poll m:1", 5000, 5000],
])("%s gives up after outageMs, although heartbeats succeed", async (_, route, outageMs, ms) => {
  const { time, training } = await scriptedTraining({ [route]: () => ({ status: 500, text: "Broken" }) }, { outageMs });
  expect(await failure(time.run(training.optimStep({})))).toMatchObject({ code: "api_status", status: 500 });
  expect(time.now).toBeGreaterThanOrEqual(ms);
  expect(time.now).toBeLessThanOrEqual(ms + 50);
});

test.each(
  someOf([
    ["a 429", "optim_step", { status: 429 }],
    ["a 402", "optim_step", { status: 402 }],
    ["a pending reply", "poll m:1", { status: 408 }],
  ]),
)("%s resets the outage timer", async (_, route, sign) => {
  const step = ({ count }) => (clock.now() > 5 * MINUTE ? undefined : count % 3 === 0 ? sign : { status: 503 });
  const { time, training } = await scriptedTraining({ [route]: step }, { outageMs: 30_000 });
  await time.run(training.optimStep({}));
  expect(time.now).toBeGreaterThan(5 * MINUTE);
});

test("a long Retry-After is honoured, and is not silent", async () => {
  const { time, server, training, warnings } = await scriptedTraining({
    optim_step: [{ status: 429, headers: { "retry-after": "900" } }],
  });
  await time.run(training.optimStep({}));
  expect(gaps(server.to("optim_step"))).toEqual([900_000]);
  expect(warnings("rate_limited")).toHaveLength(1);
});

test.each([429, 503, 402])("a %d that asks for no wait at all causes no busy loop", async (status) => {
  const { time, server, training } = await scriptedTraining({
    optim_step: until(2000, { status, headers: { "retry-after-ms": "0" } }),
  });
  await time.run(training.optimStep({}));
  expect(Math.min(...gaps(server.to("optim_step")))).toBe(50);
});

test.each(["optim_step", "poll m:1"])("a 402 on %s pauses the work, with the reason", async (route) => {
  const { time, training, events, warnings } = await scriptedTraining({
    [route]: until(30 * MINUTE, { status: 402, json: { detail: "Card declined" } }),
  });
  await time.run(training.optimStep({}));
  expect(time.now).toBe(30 * MINUTE);
  expect(events.pause).toEqual(
    Array(30).fill({ kind: "billing", reason: "Billing blocks the account. Card declined." }),
  );
  expect(warnings("billing_paused")).toHaveLength(30);
});

test("the billing limit is the server's, and all of a session's work shares its clock", async () => {
  const blocked = () => ({ status: 402 });
  const { time, service, training } = await scriptedTraining({
    ...flags({ billing_exception_max_pause_duration_sec: 100 }),
    optim_step: blocked,
    create_sampling_session: blocked,
  });
  const first = failure(training.optimStep({}));
  await time.advance(60_000);
  const errors = await time.run(Promise.all([first, failure(service.createSamplingClient({ base_model: "b" }))]));
  expect(errors).toMatchObject([{ status: 402 }, { status: 402 }]);
  expect(time.now).toBe(100_000);
});

test.each([
  ["client/config", { status: 500 }, 3],
  ["client/config", { status: 401, json: { detail: "Bad key" } }, 1],
  ["client/dynamic_config", { drop: true }, 3],
  ["create_session", { status: 402 }, 1],
  ["create_session", { status: 500 }, 3],
])("the first request does not use the outage policy: %s with %j", async (route, step, attempts) => {
  const { time, server, service } = await scriptedService({ [route]: () => step });
  await failure(time.run(service.createLoraTrainingClient({ base_model: "b" })));
  expect(server.to(route)).toHaveLength(attempts);
  expect(time.now).toBeLessThan(2000);
});
