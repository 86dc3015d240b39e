import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse, stringify } from "yaml";
import { KEY } from "../support/clients.js";
import { runNode } from "../support/process.js";
import { scriptedServer } from "../support/scripted.js";

const json = (schema) => ({ content: { "application/json": { schema } } });

const PROGRAM = `
import { type Middleware, ModelInput, ServiceClient } from "tinkex";
import { createClient, getQuota } from "tinkex/api";

const seen: string[] = [];
const middleware: Middleware[] = [(next) => (call) => (seen.push(call.operation), next(call))];

const client = createClient({ middleware });
const pools: string[] = [];
client.on("request:stop", ({ pool }) => pools.push(pool));
const left: number = (await getQuota(client, { project: "a b" })).tokens_left;

const service = new ServiceClient({ middleware });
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
console.log(JSON.stringify({ left, region, refusal, pools, seen: seen.filter((name) => /quota|sampleAsync/i.test(name)) }));
`;

test("an endpoint, a request field and a reply field are usable after an edit of the spec and codegen alone", async () => {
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
  expect(JSON.parse(stdout)).toEqual({
    left: 7,
    region: "eu",
    refusal: expect.stringContaining("sampling_params.min_p is text"),
    pools: ["session"],
    seen: ["getQuota", "sampleAsync"],
  });
  expect(server.to("quotas/a%20b").map(({ headers }) => headers["x-api-key"])).toEqual([KEY, KEY]);
  expect(server.to("asample")[0].json.sampling_params.min_p).toBe(0.25);
  expect([...server.to("forward_backward")[0].body.subarray(-4)]).toEqual([0x7a, 2, ...Buffer.from("ab")]);
});
