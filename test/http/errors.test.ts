import { gzipSync } from "node:zlib";
import { checkHealth, finishSession, getServerCapabilities, listTrainingRuns, searchSessions } from "tinkex/api";
import { expect, test } from "vitest";
import { apiFor, failure } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

async function clientAnswering(route, step, options) {
  return apiFor(await scriptedServer({ [route]: () => step }), { maxRetries: 0, ...options }).client;
}

const errorFor = async (step, options) => failure(checkHealth(await clientAnswering("healthz", step, options)));

test("an error has the request, the server's message and a hint", async () => {
  const error = await errorFor({ status: 401, json: { detail: "Unknown key" }, headers: { "x-request-id": "r-9" } });
  expect({ ...error, name: error.name, message: error.message }).toEqual({
    name: "TinkerError",
    param: "apiKey",
    message: "GET /api/v1/healthz failed with status 401: Unknown key. Check the API key (apiKey or TINKER_API_KEY).",
    problem: "GET /api/v1/healthz failed with status 401: Unknown key.",
    hint: "Check the API key (apiKey or TINKER_API_KEY).",
    code: "api_status",
    category: "user",
    status: 401,
    method: "GET",
    path: "/api/v1/healthz",
    requestId: "r-9",
    data: { detail: "Unknown key" },
  });
});

test.each([
  [400, undefined, "user"],
  [404, null, "user"],
  [408, undefined, "server"],
  [429, undefined, "server"],
  [500, undefined, "server"],
  [500, "user", "user"],
  [400, "Server", "server"],
  [400, "unknown", "unknown"],
  [400, "cosmic rays", "unknown"],
  [400, { a: 1 }, "unknown"],
])("status %d with the category %j is %s", async (status, category, expected) => {
  expect((await errorFor({ status, json: { category } })).category).toBe(expected);
});

test.each([
  [
    {
      json: {
        detail: [
          { loc: ["body", "path"], msg: "too long" },
          { loc: ["rank"], msg: "odd" },
        ],
      },
    },
    "body.path: too long; rank: odd.",
  ],
  [{ json: { error: "Denied", message: "Not yours" } }, "Denied: Not yours."],
  [{ json: { type: "RequestFailedResponse", error_message: "No model" } }, "No model."],
  [{ text: "Plain\r\nwords \u001b[2J" }, "Plain words [2J."],
  [
    { text: "<!DOCTYPE html><title>Bad Gateway</title><p>..." },
    "an HTML page (Bad Gateway). Check the base URL and any proxy.",
  ],
])("the reason is found in %j", async (body, words) => {
  expect((await errorFor({ status: 422, ...body })).message).toBe(
    `GET /api/v1/healthz failed with status 422: ${words}`,
  );
});

test("a long reason is cut", async () => {
  expect((await errorFor({ status: 400, text: "x".repeat(1e6) })).message.length).toBeLessThan(2200);
});

test("a refused protocol level is an error of its own", async () => {
  const error = await errorFor({ status: 400, json: { detail: "SDK 0.39.0 is no longer supported" } });
  expect(error).toMatchObject({
    code: "unsupported_version",
    message: expect.stringMatching(/no longer supported. Upgrade tinkex.*protocolVersion/),
  });
});

test.each([
  [{}, "reply.supported_models is missing"],
  [{ supported_models: null }, "reply.supported_models must be a list"],
  [{ supported_models: [{}, { max_context_length: "long" }] }, "reply.supported_models[1].max_context_length must be "],
  [[], "reply must be an object"],
  [null, "reply must be an object"],
])("the reply %j is invalid, and is not asked for again", async (json, words) => {
  const server = await scriptedServer({ get_server_capabilities: () => ({ json }) });
  const error = await failure(getServerCapabilities(apiFor(server).client));
  expect(error).toMatchObject({ code: "invalid_response", message: expect.stringContaining(words) });
  expect(server.requests).toHaveLength(1);
});

test("unknown fields, enum values and variants pass through", async () => {
  const session = {
    session_id: "s",
    created_at: "t",
    owner: "o",
    project_id: "p",
    checkpoints_count: 0,
    colour: "red",
  };
  const statuses = [{ type: "hibernating" }, { type: "client_finished", reason: { type: "bored" } }, null];
  const json = { sessions: statuses.map((status) => ({ ...session, status })), extra: 1 };
  expect(await searchSessions(await clientAnswering("sessions/search", { json }))).toEqual(json);
});

test.each([201, 202])("status %d is a success", async (status) => {
  const json = { training_runs: [], cursor: { offset: 0, limit: 1, total_count: 0 } };
  expect(await listTrainingRuns(await clientAnswering("training_runs", { status, json }))).toEqual(json);
});

test.each([{ status: 204 }, { status: 200 }, { json: null }, { text: "OK" }])(
  "an empty reply may be %j",
  async (step) => {
    const client = await clientAnswering("sessions/s/finish", step);
    expect(await finishSession(client, { session_id: "s", reason: { type: "success" }, detail: null })).toBeUndefined();
  },
);

const gzipped = (text) => ({
  bytes: gzipSync(text),
  headers: { "content-encoding": "gzip", "content-type": "application/json" },
});

test("a gzip reply is unpacked", async () => {
  expect(await checkHealth(await clientAnswering("healthz", gzipped('{"status":"ok"}')))).toEqual({ status: "ok" });
});

test.each([
  ["the pools", undefined],
  ["a given fetch", fetch],
])("through %s, a reply past the limit fails at once and is not retried", async (_, fetch) => {
  const endless = (_request, response) => {
    const more = () => response.write(" ".repeat(1000), (error) => error || more());
    more();
  };
  const huge = { text: "{", headers: { "content-length": 2 ** 40 } };
  for (const step of [huge, gzipped(" ".repeat(1e6)), endless]) {
    const server = await scriptedServer({ healthz: () => step });
    if (step === endless) server.server.removeAllListeners("request").on("request", endless);
    const { client, events } = apiFor(server, { fetch, maxReplyBytes: 10_000 });
    expect(await failure(checkHealth(client))).toMatchObject({
      code: "invalid_response",
      message: expect.stringMatching(/more than 10000 bytes.*maxReplyBytes/),
    });
    expect(events.retry).toEqual([]);
  }
});

test.each([200, 400])("a deeply nested reply with status %d is an error that can be serialized", async (status) => {
  const nested = "[".repeat(50_000) + "]".repeat(50_000);
  const error = await errorFor({ status, text: `{"status":${nested},"detail":[{"loc":${nested},"msg":"bad"}]}` });
  expect(JSON.parse(JSON.stringify(error))).toMatchObject({
    status,
    code: status === 200 ? "invalid_response" : "api_status",
  });
});
