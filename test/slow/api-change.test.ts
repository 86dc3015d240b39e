import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse, stringify } from "yaml";
import { KEY } from "../support/clients.js";
import { runNode } from "../support/process.js";
import { scriptedServer } from "../support/scripted.js";

const json = (schema) => ({ content: { "application/json": { schema } } });

const REST_OPERATIONS =
  `listTrainingRuns listUserCheckpoints listCheckpoints searchCheckpoints listSessions searchSessions
  getServerCapabilities getTrainingRun getWeightsInfo deleteCheckpoint publishCheckpoint unpublishCheckpoint setCheckpointTtl
  getExternalWeightsUrls copyWeights getSession assignSessionProject getSampler getAuditLog getBillingUsage
  getCheckpointStorageUsage`.split(/\s+/);

const PROGRAM = `
import { type Middleware, ModelInput, ServiceClient } from "tinkex";
import { createClient, getQuota } from "tinkex/api";

const seen: string[] = [];
const zoned: string[] = [];
const middleware: Middleware[] = [
  (next) => (call) => {
    seen.push(call.operation);
    if (new URL(call.url).searchParams.get("zone") === "eu") zoned.push(call.operation);
    return next(call);
  },
];

const client = createClient({ middleware });
const pools: string[] = [];
client.on("request:stop", ({ pool }) => pools.push(pool));
const left: number = (await getQuota(client, { project: "a b" })).tokens_left;

const service = new ServiceClient({ middleware, priority: 3 });
const sampler = await service.createSamplingClient({ base_model: "b" });
const prompt = ModelInput.fromTokens([1]);
const region: string | undefined = (await sampler.sample({ prompt, sampling_params: { min_p: 0.25 } })).served_from;
// @ts-expect-error: the new field is typed, and checked as well.
const refusal = await sampler.sample({ prompt, sampling_params: { min_p: "high" } }).catch((error) => error.message);
const training = await service.createLoraTrainingClient({ base_model: "b" });
const data = [{ model_input: prompt, loss_fn_inputs: { target_tokens: [2], weights: [1] } }];
await training.forward({ data, loss_fn: "cross_entropy", label: "ab" });
// @ts-expect-error: so are the new endpoint's params.
await getQuota(client, {}).catch(() => {});

// Fields of the request envelopes, beside the batch, the optimizer's params and the sampling params.
await training.optimStep({ learning_rate: 0.5, priority: 1 });
await sampler.sample({ prompt, sampling_params: {}, priority: 2 });

// A new loss, whose inputs and options are typed and checked.
const scored = [{ model_input: prompt, loss_fn_inputs: { target_tokens: [2], margins: [0.5] } }];
await training.forwardBackward({ data: scored, loss_fn: "hinge", loss_fn_config: { slope: 2 } });
const lossErrors: string[] = [];
for (const call of [
  // @ts-expect-error: margins is missing.
  () => training.forwardBackward({ data, loss_fn: "hinge" }),
  // @ts-expect-error: slope is a number.
  () => training.forwardBackward({ data: scored, loss_fn: "hinge", loss_fn_config: { slope: "steep" } }),
]) await (async () => call())().catch((error) => lossErrors.push(error.problem));

// A new query parameter. The server has none of these routes, and only the requests matter.
const { rest } = service;
const zone = "eu";
const path = "tinker://r/weights/a";
const first = (list: AsyncIterable<unknown>) => list[Symbol.asyncIterator]().next();
await Promise.allSettled([
  first(rest.listTrainingRuns({ zone })),
  first(rest.listCheckpoints({ zone })),
  first(rest.listCheckpoints({ zone, training_run_id: "r" })),
  first(rest.searchCheckpoints({ zone })),
  first(rest.listSessions({ zone })),
  first(rest.searchSessions({ zone })),
  rest.getServerCapabilities({ zone }),
  rest.getTrainingRun({ zone, path }),
  rest.getWeightsInfo({ zone, path }),
  rest.deleteCheckpoint({ zone, path }),
  rest.publishCheckpoint({ zone, path }),
  rest.unpublishCheckpoint({ zone, path }),
  rest.setCheckpointTtl({ zone, path, ttl_seconds: null }),
  rest.getExternalWeightsUrls({ zone, path }),
  rest.copyWeights({ zone, path, destination_project_id: "p" }),
  rest.getSession({ zone, session_id: "s" }),
  rest.assignSessionProject({ zone, session_id: "s", project_id: "p" }),
  rest.getSampler({ zone, sampler_id: "s" }),
  rest.getAuditLog({ zone }),
  rest.getBillingUsage({ zone, starting_on: "2026-11-01", ending_before: "2026-11-02" }),
  rest.getCheckpointStorageUsage({ zone }),
]);
// @ts-expect-error: it is typed, and checked as well.
const badZone = await rest.getSampler({ zone: "moon", sampler_id: "s" }).catch((error) => error.param);
await service.close({ priority: 4 });

console.log(JSON.stringify({ left, region, refusal, lossErrors, badZone, pools, zoned, seen: seen.filter((name) => /quota|sampleAsync/i.test(name)) }));
`;

test("a new endpoint, query parameter, field or loss needs only an edit of the spec and codegen", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "tinkex-change-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  for (const path of ["src", "scripts", "tinker.proto", "package.json", "tsconfig.json"]) {
    cpSync(path, join(cwd, path), { recursive: true });
  }
  symlinkSync(resolve("node_modules"), join(cwd, "node_modules"), "junction");

  const spec = parse(readFileSync("openapi.yaml", "utf8"));
  const quota = { type: "object", required: ["tokens_left"], properties: { tokens_left: { type: "integer" } } };
  spec.paths["/api/v1/quotas/{project}"] = {
    get: {
      operationId: "getQuota",
      "x-pool": "session",
      parameters: [{ name: "project", in: "path", required: true, schema: { type: "string" } }],
      responses: { 200: { description: "What is left.", ...json(quota) } },
    },
  };
  spec.components.schemas.SamplingParams.properties.min_p = { type: "number" };
  spec.components.schemas.ForwardBackwardInput.properties.label = { type: "string" };
  spec.components.schemas.SampleResponse.properties.served_from = { type: "string" };
  for (const name of ["OptimStepRequest", "SampleRequest", "CreateSessionRequest", "FinishSessionRequest"]) {
    spec.components.schemas[name].properties.priority = { type: "integer" };
  }
  const tensor = { $ref: "#/components/schemas/TensorData" };
  const inputs = {
    type: "object",
    required: ["target_tokens", "margins"],
    properties: { target_tokens: tensor, margins: tensor },
  };
  const config = { type: "object", properties: { slope: { type: "number" } } };
  spec.components.schemas.Losses.properties.hinge = {
    type: "object",
    required: ["inputs"],
    properties: { inputs, config },
  };
  const zone = { name: "zone", in: "query", schema: { type: "string", enum: ["eu", "us"] } };
  for (const operation of Object.values(spec.paths).flatMap((item) => Object.values(item))) {
    if (REST_OPERATIONS.includes(operation.operationId)) operation.parameters = [...(operation.parameters ?? []), zone];
  }
  writeFileSync(join(cwd, "openapi.yaml"), stringify(spec));
  const proto = readFileSync("tinker.proto", "utf8");
  writeFileSync(
    join(cwd, "tinker.proto"),
    proto
      .replace("message SampleResponse {", "$&\n  optional string served_from = 15;")
      .replace("message ForwardBackwardRequest {", "$&\n  optional string label = 15;"),
  );
  writeFileSync(join(cwd, "src/program.ts"), PROGRAM);

  expect(await runNode(["scripts/codegen/main.ts"], { cwd })).toMatchObject({ status: 0, stderr: "" });
  expect(await runNode(["node_modules/typescript/bin/tsc"], { cwd })).toMatchObject({ status: 0, stdout: "" });

  const server = await scriptedServer({
    "quotas/a%20b": [{ status: 503 }, { json: { tokens_left: 7 } }],
    // One empty sequence, then field 15 with two bytes of text.
    "poll p:0": [{ bytes: Uint8Array.of(0x0a, 0, 0x7a, 2, ...Buffer.from("eu")) }],
  });
  const env = { TINKER_BASE_URL: server.baseUrl, TINKER_API_KEY: KEY };
  const { stdout, stderr } = await runNode(["src/program.ts"], { cwd, env });
  expect(stderr).toBe("");
  const { zoned, ...printed } = JSON.parse(stdout);
  expect(zoned.sort()).toEqual(REST_OPERATIONS.toSorted());
  expect(printed).toEqual({
    left: 7,
    region: "eu",
    refusal: expect.stringContaining("sampling_params.min_p must be a finite number"),
    lossErrors: [expect.stringContaining("margins"), expect.stringContaining("loss_fn_config.slope")],
    badZone: "zone",
    pools: ["session"],
    seen: ["getQuota", "sampleAsync", "sampleAsync"],
  });
  expect(server.to("quotas/a%20b").map(({ headers }) => headers["x-api-key"])).toEqual([KEY, KEY]);
  expect(server.to("asample")[0].json.sampling_params.min_p).toBe(0.25);
  expect([...server.to("forward_backward")[0].body.subarray(-4)]).toEqual([0x7a, 2, ...Buffer.from("ab")]);
  const envelopes = ["optim_step", "asample", "create_session", "sessions/s/finish"];
  expect(envelopes.map((route) => server.to(route).at(-1).json.priority)).toEqual([1, 2, 3, 4]);
  expect(server.to("forward_backward")[1].json).toMatchObject({ loss_fn: "hinge", loss_fn_config: { slope: 2 } });
});
