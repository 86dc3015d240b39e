import zlib from "node:zlib";
import * as api from "tinkex/api";
import { startLocalServer } from "tinkex/local";
import { expect, test } from "vitest";
import { apiFor, failure, localService, prompt } from "../support/clients.js";
import { TINY } from "./support.js";

const SESSION = { tags: [], user_metadata: {}, sdk_version: "0.39.0", type: "create_session" };
const session = (padding = 0) => Buffer.from(JSON.stringify(SESSION) + " ".repeat(padding));

async function post({ baseUrl, apiKey }, body, encoding) {
  const headers = { "x-api-key": apiKey, ...(encoding && { "content-encoding": encoding }) };
  const reply = await fetch(`${baseUrl}/api/v1/create_session`, { method: "POST", headers, body, duplex: "half" });
  await reply.arrayBuffer();
  return reply.status;
}

test("maxBodyBytes is exact, and holds for a body of unstated length", async () => {
  await using server = await startLocalServer({ maxBodyBytes: session(10).length });
  expect(await post(server, session(10))).toBe(200);
  expect(await post(server, session(11))).toBe(413);
  expect(await post(server, new Blob([session(11)]).stream())).toBe(413);
});

test("zstd is taken where Node has it, within the limit, and other encodings nowhere", async () => {
  await using server = await startLocalServer({ maxBodyBytes: 1000 });
  expect(await post(server, zlib.gzipSync(session()), "gzip")).toBe(415);
  expect(await post(server, session(), "identity")).toBe(200);
  const compress = zlib.zstdCompressSync ?? ((bytes) => bytes.subarray(0, 100));
  const twice = Buffer.concat([compress(session()), compress(session())]);
  const bodies = [
    compress(session()),
    compress(session(10 ** 6)),
    session(),
    compress(session(900)).subarray(0, -1),
    twice,
  ];
  expect(await Promise.all(bodies.map((body) => post(server, body, "zstd")))).toEqual(
    zlib.zstdCompressSync ? [200, 413, 400, 400, 400] : [415, 415, 415, 415, 415],
  );
});

test("it listens on loopback unless given a host, and an empty host is not taken for every address", async () => {
  await using usual = await startLocalServer();
  expect(usual.baseUrl).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  await using named = await startLocalServer({ host: "localhost" });
  expect(await post(named, session())).toBe(200);
  expect((await failure(startLocalServer({ host: "" }))).message).toMatch(/options\.host must be .*; got an empty/);
});

test("a reply that cannot be sent is reported with its cause, and not as a lost connection", async () => {
  const { service } = await localService({ faults: () => ({ status: 503, headers: { "no spaces": "x" } }) });
  expect(await failure(service.createSamplingClient({ base_model: "tinkex/tiny" }))).toMatchObject({
    status: 500,
    message: expect.stringContaining("no spaces"),
  });
});

test("the server refuses values outside the API's schema before they reach the model", async () => {
  const { server, service } = await localService();
  const { client } = apiFor(server);
  const { modelId: model_id } = await service.createLoraTrainingClient(TINY);
  const { samplerId: sampling_session_id } = await service.createSamplingClient({ base_model: TINY.base_model });
  for (const adam_params of [{ learning_rate: -1 }, { beta2: 1 }])
    expect((await failure(api.optimStep(client, { model_id, seq_id: 1, adam_params }))).status).toBe(422);
  for (const sampling_params of [{ max_tokens: -1 }, { temperature: -1 }, { top_k: -2 }]) {
    const request = { sampling_session_id, seq_id: 0, ...prompt(1, { sampling_params }) };
    expect((await failure(api.sampleAsync(client, request))).status).toBe(422);
  }
});
