import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { all } from "../rest/support.js";
import { batch, failure, prompt, serviceFor } from "../support/clients.js";
import { slowTest } from "../support/effort.js";
import { built, runNode } from "../support/process.js";
import { scratch } from "../support/scratch.js";
import { imitation } from "./imitation.js";

const TINY = { base_model: "tinkex/tiny", rank: 2 };
const step = (training) => Promise.all([training.forwardBackward(batch()), training.optimStep({ learning_rate: 0.1 })]);
const logprobsOf = async (training) => (await training.forward(batch())).loss_fn_outputs[0].logprobs.data;

async function skyrl(options) {
  const server = imitation("SkyRL", options);
  const client = serviceFor(await server.listen());
  return { server, ...client, training: await client.service.createLoraTrainingClient(TINY) };
}

test("sampler weights are downloaded, with a warning about their null target_modules", async () => {
  const { service, training, warnings } = await skyrl();
  const { path } = await training.saveWeightsForSampler({ name: "a" });
  const { directory, files } = await service.rest.downloadCheckpoint({ path, directory: scratch() });
  expect(files).toEqual(["adapter_config.json", "adapter_model.safetensors"]);
  expect(JSON.parse(readFileSync(join(directory, files[0]), "utf8"))).toMatchObject({ r: 2, target_modules: null });
  expect(warnings("adapter_config")).toMatchObject([{ message: expect.stringContaining(join(directory, files[0])) }]);
});

test("a download that cannot work says why, and holds no adapter slot afterwards", async () => {
  const { server, service, training } = await skyrl();
  const download = (path) => failure(service.rest.downloadCheckpoint({ path, directory: scratch() }));
  const { path } = await training.saveState({ name: "a" });
  expect((await download(path)).hint).toContain("saveWeightsForSampler");
  expect(server.loadedModels()).toEqual([training.modelId]);
  const missing = await download(`tinker://${training.modelId}/b`);
  expect([missing.problem, missing.hint]).toEqual([expect.stringContaining("not found"), "Check the name or id."]);
});

test("sampling older weights undoes training, unless they are in a second model", async () => {
  const { service, training } = await skyrl();
  const first = await logprobsOf(training);
  const { path } = await training.saveState({ name: "first" });
  const old = await training.saveWeightsAndGetSamplingClient();
  await step(training);
  const trained = await logprobsOf(training);
  expect(trained).not.toEqual(first);

  const second = await service.createTrainingClientFromState({ path, optimizer: false });
  await (await second.saveWeightsAndGetSamplingClient()).sample(prompt());
  expect(await logprobsOf(training)).toEqual(trained);
  await old.sample(prompt());
  expect(await logprobsOf(training)).toEqual(first);
});

test("unload frees an adapter slot", async () => {
  const { server, service, training } = await skyrl({ slots: 1 });
  const { path } = await training.saveState({ name: "a" });
  expect((await failure(service.createLoraTrainingClient(TINY))).message).toContain("Maximum number of LoRA adapters");
  await training.unload();
  const resumed = await service.createTrainingClientFromState({ path, optimizer: true });
  expect(server.loadedModels()).toEqual([resumed.modelId]);
});

test("the model of a short script is freed when its session expires", async () => {
  const { server, service } = await skyrl();
  await expect.poll(() => server.requests.some(({ route }) => route === "session_heartbeat")).toBe(true);
  await service.close();
  server.expireSessions();
  expect(server.loadedModels()).toEqual([]);
});

test("after a restart the model and its samplers are lost, and a resume is exact", async () => {
  const { server, service, training } = await skyrl();
  await step(training);
  const { path } = await training.saveState({ name: "a" });
  const [before, sampler] = [await logprobsOf(training), await training.saveWeightsAndGetSamplingClient()];
  server.restart();
  expect(await failure(sampler.sample(prompt()))).toMatchObject({ reason: "model_lost" });
  expect(await failure(training.forwardBackward(batch()))).toMatchObject({ reason: "model_lost" });
  expect(await logprobsOf(await service.createTrainingClientFromState({ path, optimizer: true }))).toEqual(before);
});

test("a refused name leaves the model usable", async () => {
  const { training } = await skyrl();
  expect((await failure(training.saveState({ name: "v1.0" }))).status).toBe(422);
  expect((await training.saveState({ name: "v1" })).path).toBe(`tinker://${training.modelId}/weights/v1`);
  expect((await failure(training.saveState({ name: "v1", overwrite: true }))).status).toBe(409);
  expect((await training.forward(batch())).metrics).toEqual({});
});

test("a missing route is not blamed on the name or the URL", async () => {
  const { service } = await skyrl();
  for (const list of [service.rest.listCheckpoints(), service.rest.listSessions()]) {
    expect(await failure(all(list))).toMatchObject({
      reason: "route_missing",
      hint: expect.not.stringMatching(/URL|name/),
    });
  }
});

slowTest("the quickstart shows a falling loss without the server's metrics", async () => {
  const { baseUrl, apiKey } = await imitation("SkyRL").listen();
  const env = { TINKER_BASE_URL: baseUrl, TINKER_API_KEY: apiKey };
  const { stdout, status } = await runNode([built("examples/quickstart.js"), "--model", "tinkex/tiny"], { env });
  const losses = Array.from(stdout.matchAll(/step +\d+ +(\S+)/g), ([, loss]) => Number(loss));
  expect([status, losses.length]).toEqual([0, 11]);
  expect(losses.at(-1)).toBeLessThan(losses[0] / 100);
});
