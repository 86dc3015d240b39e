import { createFetchClient } from "tinkex/api";
import { expect, test } from "vitest";
import { operations } from "../../src/generated/operations.js";
import { failure, KEY, scriptedApi } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

async function scriptedFetch(script, options) {
  const setup = await scriptedApi(script, options);
  return { ...setup, api: createFetchClient(setup.client) };
}

test("a request gets the credential, the middleware and the retries, with one idempotency key", async () => {
  const seen = [];
  const middleware = [(next) => (call) => seen.push(call.operation) && next(call)];
  const { api, server, time, events } = await scriptedFetch({ optim_step: [{ status: 503 }] }, { middleware });
  const body = { type: "optim_step", model_id: "m", seq_id: 7 };
  const { data, response } = await time.run(api.POST("/api/v1/optim_step", { body }));
  expect([data, response.status, seen]).toEqual([{ request_id: "m:7" }, 200, ["optimStep"]]);
  const [first, second] = server.requests;
  expect([second.json, second.headers["x-api-key"]]).toEqual([body, KEY]);
  expect(second.headers["x-idempotency-key"]).toMatch(/^[\da-f-]{36}$/);
  expect(second.headers["x-idempotency-key"]).toBe(first.headers["x-idempotency-key"]);
  expect(events["request:stop"]).toMatchObject([{ pool: "training", attempts: 2, result: "ok" }]);
});

test("every operation is recognized from its URL, and has its own pool and retry rule", async () => {
  const fetch = async () => new Response("{}", { status: 500 });
  const { api, time, events } = await scriptedFetch({}, { fetch });
  const path = { session_id: "s", sampler_id: "s:0", training_run_id: "r", kind: "weights", name: "archive" };
  const all = Object.values(operations);
  for (const { method, path: template } of all) await time.run(api[method](template, { params: { path } }));
  expect(events["request:stop"].map(({ operation, pool, attempts }) => [operation, pool, attempts])).toEqual(
    all.map(({ id, pool, retry }) => [id, pool, retry === "none" ? 1 : 3]),
  );
});

test("an error status resolves with the reply's body and headers, without the credentials that it echoes", async () => {
  const token = "their-token-123";
  const step = { status: 409, json: { detail: `${KEY} ${token}` }, headers: { "x-request-id": "r1" } };
  const { api, time, events } = await scriptedFetch({ load_weights: [step] });
  const { data, error, response } = await time.run(
    api.POST("/api/v1/load_weights", { body: { path: "p", weights_access_token: token } }),
  );
  expect([data, error]).toEqual([undefined, { detail: "[redacted] [redacted]" }]);
  expect([response.status, response.headers.get("x-request-id")]).toEqual([409, "r1"]);
  expect(events["request:stop"]).toMatchObject([{ result: "error", status: 409 }]);
});

test("a reply that breaks the schema rejects, and Python's numbers, protobuf and a 204 are delivered", async () => {
  const { api, time } = await scriptedFetch({
    healthz: [{ json: {} }, { text: '{"status":"NaN","figures":[NaN,-Infinity]}' }],
    retrieve_future: [{ bytes: Uint8Array.of(0xff, 1) }],
    cancel_future: [{ status: 204 }],
  });
  const body = { request_id: "r" };
  expect((await failure(time.run(api.GET("/api/v1/healthz")))).code).toBe("invalid_response");
  expect((await time.run(api.GET("/api/v1/healthz"))).data).toEqual({ status: "NaN", figures: [null, -Infinity] });
  const binary = await time.run(api.POST("/api/v1/retrieve_future", { body, parseAs: "arrayBuffer" }));
  expect([...new Uint8Array(binary.data)]).toEqual([0xff, 1]);
  expect((await time.run(api.POST("/api/v1/cancel_future", { body }))).response.status).toBe(204);
});

test("a request for another route or server is refused unsent", async () => {
  const other = await scriptedServer();
  const { api, server } = await scriptedFetch();
  const session = "/api/v1/sessions/{session_id}";
  for (const [call, problem] of [
    [() => api.GET(session, { params: { path: { session_id: ".." } } }), /session_id must be one part of a path/],
    [() => api.GET(session), /session_id is missing/],
    [() => api.GET("/api/v1/nothing"), /no operation GET \/api\/v1\/nothing/],
    [() => api.GET("/api/v1/healthz", { baseUrl: other.baseUrl }), /cannot have this client's credential/],
    [() => api.POST("/api/v1/optim_step", { body: { seq_id: Number.NaN } }), /seq_id is NaN/],
  ]) {
    expect(await failure(call())).toMatchObject({ code: "validation", problem: expect.stringMatching(problem) });
  }
  expect([...server.requests, ...other.requests]).toEqual([]);
});

test("a request ends with its signal's reason, or when the client closes", async () => {
  const { api, client, server } = await scriptedFetch({ healthz: () => ({ hang: true }) });
  const controller = new AbortController();
  const aborted = api.GET("/api/v1/healthz", { signal: controller.signal });
  const pending = failure(api.GET("/api/v1/healthz"));
  await expect.poll(() => server.requests.length).toBe(2);
  controller.abort("mine");
  await expect(aborted).rejects.toBe("mine");
  await client.close();
  expect((await pending).code).toBe("closed");
});
