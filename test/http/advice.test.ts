import { checkHealth, createClient } from "tinkex/api";
import { expect, test } from "vitest";
import { failure, KEY, scriptedApi, thrown } from "../support/clients.js";

const OPTION = /apiKey|baseUrl|credentialCommand|protocolVersion|attemptTimeoutMs|maxReplyBytes/;

function expectAdviceAbout(param, error) {
  expect(error.param).toBe(param);
  expect(error.problem.replace(/^\S+/, "")).not.toMatch(OPTION);
}

test.each([
  ["apiKey", { apiKey: "a b" }],
  ["baseUrl", { baseUrl: "localhost:1" }],
  ["baseUrl", { baseUrl: "http://127.0.0.1:1/?a" }],
  ["attemptTimeoutMs", { attemptTimeoutMs: 0 }],
  ["headers", { headers: { "a b": "c" } }],
])("a bad %s is the error's param", (param, options) => {
  expectAdviceAbout(
    param,
    thrown(() => createClient({ baseUrl: "http://127.0.0.1:1", apiKey: KEY, ...options })),
  );
});

test.each([
  ["apiKey", { status: 401 }, {}],
  ["apiKey", { status: 403 }, {}],
  ["protocolVersion", { status: 400, json: { detail: "no longer supported" } }, {}],
  ["attemptTimeoutMs", { hang: true }, { maxRetries: 0 }],
  ["maxReplyBytes", {}, { maxReplyBytes: 2 }],
])("advice about %s is in the hint, with that param", async (param, step, options) => {
  const { client, time } = await scriptedApi({ healthz: [step] }, options);
  const error = await failure(time.run(checkHealth(client)));
  expectAdviceAbout(param, error);
  expect(error.hint).toContain(param);
});
