import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { checkHealth, copyWeights, createAuthToken } from "tinkex/api";
import { expect, onTestFinished, test, vi } from "vitest";
import { batch, failure, scriptedApi, scriptedTraining, serviceFor } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

const echo = ({ headers }) => ({ status: 403, json: { detail: JSON.stringify(headers) } });

test("no header that holds a secret is repeated when the server echoes it", async () => {
  vi.stubEnv("CLOUDFLARE_ACCESS_CLIENT_SECRET", "SECRET-cloudflare");
  onTestFinished(() => vi.unstubAllEnvs());
  const headers = { Authorization: "Bearer SECRET-bearer", "x-team": "search-team" };
  const { client } = await scriptedApi({ copy_weights: echo }, { headers });
  const params = { source_path: "tinker://r/weights/a", weights_access_token: "SECRET-weights" };
  const error = await failure(copyWeights(client, params, { headers: { "X-API-Key": "SECRET-other" } }));
  expect(error.message).toContain("search-team");
  expect(inspect(error)).not.toContain("SECRET");
});

test("a token in a truncated reply is redacted", async () => {
  const { client } = await scriptedApi({ "auth/token": [{ text: '{"jwt":"eyJhbGci.SECRET.sig' }] });
  expect(inspect(await failure(createAuthToken(client, {}, { maxRetries: 0 })))).not.toContain("SECRET");
});

test("what a custom loss threw does not reach the service through the halt that quotes it", async () => {
  const { time, server, service, training } = await scriptedTraining({}, { telemetry: true });
  const loss = () => Promise.reject(new Error("SECRET"));
  await Promise.allSettled([training.forwardBackwardCustom({ data: batch().data, loss }), training.optimStep({})]);
  await time.run(service.close());
  const sent = server
    .to("telemetry")
    .map(({ body }) => body)
    .join();
  expect([sent.includes("training_halted"), sent.includes("SECRET")]).toEqual([true, false]);
});

test("a credential command that has worked may fail once without halting a run", async () => {
  const folder = mkdtempSync(join(tmpdir(), "tinkex-command-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const count = `echo >> "${folder}/runs"; runs=$(wc -l < "${folder}/runs")`;
  const credentialCommand = `${count}; [ $runs = 2 ] || echo tml-$((runs))`;
  const server = await scriptedServer({
    optim_step: ({ headers }) => (headers["x-api-key"] === "tml-1" ? { status: 401 } : undefined),
  });
  const { service } = serviceFor(server, { apiKey: undefined, credentialCommand });
  await (await service.createLoraTrainingClient({ base_model: "b" })).optimStep({});
  expect(server.to("optim_step").at(-1).headers["x-api-key"]).toBe("tml-3");
});

test("a base URL that was copied with /api/v1 works, and a signal among the params is pointed out", async () => {
  const server = await scriptedServer();
  const { client } = await scriptedApi({}, { baseUrl: `${server.baseUrl}/api/v1/` });
  await checkHealth(client);
  expect(server.requests[0].path).toBe("/api/v1/healthz");
  expect((await failure(checkHealth(client, { signal: AbortSignal.abort() }))).message).toContain("Options come third");
});
