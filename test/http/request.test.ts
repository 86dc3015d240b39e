import * as api from "tinkex/api";
import { describe, expect, test } from "vitest";
import { apiFor, failure, KEY, scriptedApi } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

describe("params", () => {
  test("go to the path, the query, the headers or the body, as the spec says", async () => {
    const { server, client } = await scriptedApi({
      copy_weights: [{ json: { tinker_path: "p" } }],
      checkpoints: [{ json: { checkpoints: [] } }],
    });
    await api.setCheckpointTtl(client, {
      training_run_id: "s:train:0",
      kind: "weights",
      name: "a b?#%$&",
      ttl_seconds: null,
    });
    await api.listUserCheckpoints(client, { limit: 5, offset: undefined });
    await api.copyWeights(
      client,
      { source_path: "p", "X-Tinker-Weights-Access-Token": "other" },
      { headers: { "X-Mine": "1" } },
    );
    expect(server.requests).toMatchObject([
      { method: "PUT", url: "/api/v1/training_runs/s:train:0/checkpoints/weights/a%20b%3F%23%25%24%26/ttl" },
      { method: "GET", url: "/api/v1/checkpoints?limit=5" },
      { headers: { "x-tinker-weights-access-token": "other", "x-mine": "1", "content-type": "application/json" } },
    ]);
    expect(server.requests.map(({ json }) => json)).toEqual([{ ttl_seconds: null }, undefined, { source_path: "p" }]);
  });

  test("may hold typed arrays, and fields that the spec does not know yet", async () => {
    const { server, client } = await scriptedApi();
    const chunks = [Int32Array.of(1, 2), BigInt64Array.of(3n)].map((tokens) => ({ type: "encoded_text", tokens }));
    await api.sampleAsync(client, { prompt: { chunks }, sampling_params: {}, novel: true });
    expect(server.requests[0].json).toMatchObject({
      prompt: { chunks: [{ tokens: [1, 2] }, { tokens: [3] }] },
      novel: true,
      type: "sample",
    });
  });

  const circle = {};
  circle.self = circle;
  test.each([
    ...["", ".", "..", "a/b", "a\\b"].map((session_id) => [
      api.getSession,
      { session_id },
      /session_id must be one part of a path/,
    ]),
    [api.getSession, { session_id: "\ud800" }, /unpaired Unicode surrogate/],
    [api.getSession, {}, /session_id is missing/],
    [api.getSession, "s", /must be an object/],
    [api.listSessions, { accessScope: "owned" }, /did you mean access_scope/],
    [api.optimStep, { adam_params: { learning_rate: Number.NaN } }, /adam_params\.learning_rate is NaN/],
    [
      api.sampleAsync,
      { prompt: { chunks: [{ tokens: [1, -Infinity] }] } },
      /prompt\.chunks\[0\]\.tokens\[1\] is -Infinity/,
    ],
    [api.createSession, { user_metadata: circle }, /contains itself/],
    [api.checkHealth, {}, /options\.timeout is not a known field/, { timeout: 5 }],
    [api.checkHealth, {}, /header x-a must be ASCII/, { headers: { "x-a": "1\n2" } }],
    [api.checkHealth, {}, /goes inside the options/, new AbortController().signal],
  ])("are refused unsent when they cannot be encoded unchanged (%#)", async (call, params, words, options = {}) => {
    const { server, client } = await scriptedApi();
    expect(await failure(call(client, params, options))).toMatchObject({
      code: "validation",
      message: expect.stringMatching(words),
    });
    expect(server.requests).toEqual([]);
  });
});

describe.each([
  ["the pools", undefined],
  ["a given fetch", fetch],
])("through %s, a redirect", (_, fetch) => {
  const to = (location, status = 307, headers = {}) => [{ status, headers: { location, ...headers } }];
  const connect = (server) => apiFor(server, { fetch, headers: { authorization: "Bearer mine" } }).client;

  test("within the origin keeps the credentials, the method and the body", async () => {
    const server = await scriptedServer({ get_info: to("/moved/api/v1/get_info") });
    await api.getInfo(connect(server), { model_id: "m" });
    expect(server.requests[1]).toMatchObject({
      method: "POST",
      path: "/moved/api/v1/get_info",
      json: { model_id: "m" },
      headers: { "x-api-key": KEY },
    });
  });

  test("to another origin carries no credential, there or back", async () => {
    const [server, other] = [await scriptedServer(), await scriptedServer()];
    server.script.audit = [...to(`${other.baseUrl}/signed?token=1`, 302), { json: { entries: [] } }];
    other.script["/signed"] = to(`${server.baseUrl}/api/v1/audit`);
    expect(await api.getAuditLog(connect(server), {}, { headers: { "x-secret": "1" } })).toEqual({ entries: [] });
    expect(other.requests[0].query).toBe("token=1");
    for (const { headers } of [other.requests[0], server.requests[1]]) {
      expect(Object.keys(headers).filter((name) => /key|secret|auth/.test(name))).toEqual([]);
    }
  });

  test("does not take a body with an access token to another origin", async () => {
    const other = await scriptedServer();
    const server = await scriptedServer({ load_weights: to(other.baseUrl) });
    const error = await failure(
      api.loadWeights(connect(server), { path: "p", optimizer: false, weights_access_token: "tml-other" }),
    );
    expect(error.message).toMatch(/must not receive its access token/);
    expect(other.requests).toEqual([]);
  });

  test.each([
    [to("/api/v1/get_info"), /more than 5 times/],
    [to("file:///api/v1/get_info"), /not an HTTP URL/],
    [to("/elsewhere", 301), /Correct the base URL/],
  ])("is refused when it leads nowhere (%#)", async ([step], words) => {
    const server = await scriptedServer({ get_info: () => step });
    expect((await failure(api.getInfo(connect(server), { model_id: "m" }))).message).toMatch(words);
  });

  test("is the answer of the archive routes, and is not followed", async () => {
    const server = await scriptedServer({
      "training_runs/r/checkpoints/a/archive": to("download", 302, { expires: "Thu, 01 Jan 2026 00:00:00 GMT" }),
    });
    expect(await api.getCheckpointArchiveByName(connect(server), { training_run_id: "r", name: "a" })).toEqual({
      url: `${server.baseUrl}/api/v1/training_runs/r/checkpoints/a/download`,
      expires: "2026-01-01T00:00:00.000Z",
    });
    expect(server.requests).toHaveLength(1);
  });
});
