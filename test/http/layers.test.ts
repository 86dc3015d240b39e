import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { checkHealth, optimStep } from "tinkex/api";
import { describe, expect, test } from "vitest";
import { apiFor, batch, failure, KEY, scriptedApi, scriptedTraining, thrown } from "../support/clients.js";
import { virtualClock } from "../support/clock.js";

const STEP = { model_id: "m", seq_id: 1, adam_params: {} };
const unavailable = { status: 503, headers: { "retry-after": "2" } };

describe("events", () => {
  test("a call makes one start and one stop, for its final outcome", async () => {
    const { time, server, client, events } = await scriptedApi(
      { optim_step: [unavailable, unavailable] },
      { userMetadata: { run: "7" } },
    );
    await time.run(optimStep(client, STEP));
    const request = {
      operation: "optimStep",
      method: "POST",
      path: "/api/v1/optim_step",
      pool: "training",
      baseUrl: server.baseUrl,
      userMetadata: { run: "7" },
    };
    expect(events["request:start"]).toEqual([request]);
    expect(events["request:stop"]).toEqual([{ ...request, result: "ok", status: 200, attempts: 3, durationMs: 4000 }]);
    expect(events.retry).toMatchObject(
      [1, 2].map((attempt) => ({ ...request, attempt, delayMs: 2000, error: { status: 503 } })),
    );
    expect(events["request:exception"]).toEqual([]);
  });

  test.each([{ status: 404 }, { json: {} }, { drop: true }])("the TinkerError of %j is a stop", async (step) => {
    const { time, client, events } = await scriptedApi({ healthz: () => step });
    const error = await failure(time.run(checkHealth(client)));
    expect(events["request:stop"]).toMatchObject([{ result: "error", status: error.status }]);
    expect(events["request:stop"][0].error).toBe(error);
    expect(events["request:exception"]).toEqual([]);
  });

  test("anything else thrown is an exception, and reaches the caller unchanged", async () => {
    const error = new RangeError("mine");
    const { client, events } = await scriptedApi({}, { middleware: [() => () => Promise.reject(error)] });
    await expect(checkHealth(client)).rejects.toBe(error);
    expect(events["request:exception"]).toMatchObject([{ error, attempts: 0 }]);
    expect(events["request:stop"]).toEqual([]);
  });

  test("they reach the diagnostics channel", async () => {
    const { client, events } = await scriptedApi();
    const seen = [];
    const note = (event) => seen.push(event);
    subscribe("tinkex:request:stop", note);
    await checkHealth(client);
    unsubscribe("tinkex:request:stop", note);
    expect(seen).toEqual([events["request:stop"][0]]);
  });

  test("a listener or logger that throws or rejects does not affect the call", async () => {
    const explode = () => {
      throw new Error("boom");
    };
    const { time, client } = await scriptedApi(
      { healthz: [unavailable] },
      { logger: { warn: explode, debug: explode } },
    );
    const seen = [];
    for (const name of ["request:start", "retry", "request:stop"]) {
      client.on(name, explode);
      client.on(name, async () => explode());
      client.on(name, () => seen.push(name));
    }
    expect(await time.run(checkHealth(client))).toEqual({ status: "ok" });
    expect(seen).toEqual(["request:start", "retry", "request:stop"]);
  });

  test("on() returns the function that unsubscribes, and refuses an unknown event", async () => {
    const { client } = await scriptedApi();
    let count = 0;
    const off = client.on("request:stop", () => count++);
    await checkHealth(client);
    off();
    await checkHealth(client);
    expect(count).toBe(1);
    expect(thrown(() => client.on("stop", () => {})).message).toMatch(
      /no event stop; the known ones are request:start/,
    );
  });

  test("nothing is sent to the service's telemetry route", async () => {
    const { time, server, service, training } = await scriptedTraining({ forward_backward: [{ status: 403 }] });
    await failure(time.run(training.forwardBackward(batch())));
    await time.advance(60_000);
    await time.run(service.close());
    expect(server.to("telemetry")).toEqual([]);
  });
});

describe("a user's middleware", () => {
  test("sits inside telemetry and outside retry and auth, outermost first", async () => {
    const seen = [];
    const layer = (name) => (next) => async (call) => {
      seen.push(`${name} in`);
      const reply = await next({ ...call, headers: { ...call.headers, [`X-${name}`]: "1" } });
      seen.push(`${name} out ${reply.status}`);
      return reply;
    };
    const { time, server, client } = await scriptedApi(
      { healthz: [unavailable] },
      { middleware: [layer("a"), layer("b")] },
    );
    for (const name of ["request:start", "retry", "request:stop"]) client.on(name, () => seen.push(name));
    await time.run(checkHealth(client));
    expect(seen).toEqual(["request:start", "a in", "b in", "retry", "b out 200", "a out 200", "request:stop"]);
    expect(server.requests).toMatchObject(Array(2).fill({ headers: { "x-a": "1", "x-b": "1", "x-api-key": KEY } }));
  });

  test("sees plain data with bytes for bodies, and no credential", async () => {
    const seen = {};
    const watch = (next) => async (call) => Object.assign(seen, { call, reply: await next(call) }).reply;
    const { server, client } = await scriptedApi(
      { optim_step: [{ status: 404, text: "gone" }] },
      { middleware: [watch] },
    );
    await failure(optimStep(client, STEP));
    expect(Object.keys(seen.call).sort()).toEqual(["body", "headers", "method", "operation", "signal", "url"]);
    expect(seen.call).toMatchObject({
      operation: "optimStep",
      method: "POST",
      url: `${server.baseUrl}/api/v1/optim_step`,
      body: server.requests[0].body,
    });
    expect(JSON.stringify(seen.call)).not.toContain(KEY);
    expect(seen.reply).toMatchObject({
      status: 404,
      headers: { "content-type": "text/plain" },
      body: Buffer.from("gone"),
    });
  });

  test("may answer by itself or replace a reply, which is then checked like any other", async () => {
    const reply = (json) => ({ status: 200, headers: {}, body: new TextEncoder().encode(JSON.stringify(json)) });
    const { server, client } = await scriptedApi({}, { middleware: [() => async () => reply({ status: "cached" })] });
    expect(await checkHealth(client)).toEqual({ status: "cached" });
    expect(server.requests).toEqual([]);
    const replace = (next) => (call) => next(call).then(() => reply({}));
    expect(await failure(checkHealth(apiFor(server, { middleware: [replace] }).client))).toMatchObject({
      code: "invalid_response",
    });
    const forget = (next) => async (call) => void (await next(call));
    expect((await failure(checkHealth(apiFor(server, { middleware: [forget] }).client))).message).toMatch(
      /must return a reply/,
    );
  });

  test("is set up once, and may build a new call without losing the retry policy", async () => {
    let setups = 0;
    const rebuild = (next) => {
      setups++;
      return ({ operation, method, url, headers, body, signal }) =>
        next({ operation, method, url, headers, body, signal });
    };
    const { time, server, training } = await scriptedTraining(
      { optim_step: Array(6).fill(unavailable) },
      { middleware: [rebuild] },
    );
    await time.run(training.optimStep({}));
    expect(server.to("optim_step")).toHaveLength(7);
    expect(setups).toBe(1);
  });
});

describe("a given fetch", () => {
  const server = { baseUrl: "http://127.0.0.1:1" };

  test("takes the place of the network, below retry and auth", async () => {
    const time = virtualClock();
    const calls = [];
    const answers = [
      () => Promise.reject(new TypeError("fetch failed")),
      () => new Response("", { status: 503 }),
      () => Response.json({ request_id: "r" }),
    ];
    const fetch = async (url, init) => answers[calls.push({ url, ...init }) - 1]();
    expect(await time.run(optimStep(apiFor(server, { fetch }).client, STEP))).toMatchObject({ request_id: "r" });
    expect(calls).toMatchObject(
      Array(3).fill({
        url: "http://127.0.0.1:1/api/v1/optim_step",
        method: "POST",
        redirect: "manual",
        headers: { "x-api-key": KEY },
      }),
    );
  });

  test("is timed out even if it ignores its signal", async () => {
    const time = virtualClock();
    let signal;
    const fetch = (_, init) => new Promise(() => ({ signal } = init));
    expect(await failure(time.run(checkHealth(apiFor(server, { fetch }).client)))).toMatchObject({ code: "timeout" });
    expect(signal.aborted).toBe(true);
  });
});
