import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ModelInput } from "tinkex";
import { trainLoop } from "tinkex/train";
import { expect, test } from "vitest";
import { all } from "../rest/support.js";
import { batch, datum, failure, localService, prompt, serviceFor, thrown } from "../support/clients.js";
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

const near = (values) => values.map((value) => expect.closeTo(value, 4));
const sampled = async (sampler) =>
  (await sampler.computeLogprobs({ prompt: ModelInput.fromTokens([1, 2, 3, 4]) })).slice(1);
const savedNames = (server) =>
  server
    .state()
    .checkpoints.all()
    .map(({ name }) => name);

test.each(["saveWeightsForSampler", "saveState"])("%s is downloaded with the modules that it adapts", async (save) => {
  const { server, service, training, warnings } = await skyrl();
  const { path } = await training[save]({ name: "a" });
  const before = savedNames(server);
  const { directory, files } = await service.rest.downloadCheckpoint({ path, directory: scratch() });
  expect(files).toEqual(["adapter_config.json", "adapter_model.safetensors"]);
  const { target_modules } = JSON.parse(readFileSync(join(directory, files[0]), "utf8"));
  expect(target_modules).toEqual(["down", "k", "o", "q", "unembed", "up", "v"]);
  expect([warnings("adapter_config"), server.loadedModels(), savedNames(server)]).toEqual([
    [],
    [training.modelId],
    before,
  ]);
});

test("a download of a missing checkpoint says so", async () => {
  const { service, training } = await skyrl();
  const missing = await failure(
    service.rest.downloadCheckpoint({ path: `tinker://${training.modelId}/b`, directory: scratch() }),
  );
  expect([missing.problem, missing.hint]).toEqual([expect.stringContaining("not found"), "Check the name or id."]);
});

const policy = (length, advantage) => {
  const {
    model_input,
    loss_fn_inputs: { target_tokens },
  } = datum(1, length);
  const filled = (value) => target_tokens.map(() => value);
  return { model_input, loss_fn_inputs: { target_tokens, logprobs: filled(-6), advantages: filled(advantage) } };
};
const UNEVEN = [datum(1, 2), datum(9, 7)];
const difference = (logprobs) => ({ loss: 0, gradients: logprobs.map((row, i) => row.map(() => (i ? 1 : -2))) });

test.each([
  ["cross_entropy", (training) => training.forwardBackward({ data: UNEVEN, loss_fn: "cross_entropy" })],
  ["a custom loss with both signs", (training) => training.forwardBackwardCustom({ data: UNEVEN, loss: difference })],
  ...["importance_sampling", "ppo", "cispo"].map((loss_fn) => [
    loss_fn,
    (training) => training.forwardBackward({ data: [policy(2, 1), policy(7, -0.5)], loss_fn }),
  ]),
])("%s gives the loss and the weights of a server that sums", async (_, pass) => {
  const summing = await (await localService()).service.createLoraTrainingClient(TINY);
  const results = [];
  for (const training of [summing, (await skyrl()).training]) {
    // With a large eps the step is proportional to the gradient, so its size counts too.
    const [{ metrics }] = await Promise.all([pass(training), training.optimStep({ learning_rate: 1, eps: 100 })]);
    results.push([metrics["loss:sum"], ...(await logprobsOf(training))]);
  }
  expect(results[1]).toEqual(near(results[0]));
});

test.each([2, 32])(
  "with %i slots, sampling never undoes training and each sampler keeps its weights",
  async (slots) => {
    const { server, service, training } = await skyrl({ slots });
    const samplers = [];
    for (let i = 0; i < 6; i++) {
      const sampler = await (i % 2
        ? service.createSamplingClient({ model_path: (await training.saveWeightsForSampler({ name: `s${i}` })).path })
        : training.saveWeightsAndGetSamplingClient());
      samplers.push([sampler, await logprobsOf(training)]);
      await Promise.all([sampler.sample(prompt()), step(training)]);
    }
    expect(server.loadedModels().length).toBeLessThanOrEqual(4);
    const trained = await logprobsOf(training);
    const answers = await Promise.all(samplers.map(([sampler]) => sampled(sampler)));
    expect(answers).toEqual(samplers.map(([, expected]) => near(expected)));
    expect(await logprobsOf(training)).toEqual(trained);
    expect(trained).not.toEqual(near(answers[5]));
  },
);

test("named sampler weights outlast their model, and are deleted with what they are sampled from", async () => {
  const { server, service, training } = await skyrl();
  await step(training);
  const [{ path }, expected] = [await training.saveWeightsForSampler({ name: "a" }), await logprobsOf(training)];
  server.restart();
  const sampler = await service.createSamplingClient({ model_path: path });
  expect(await sampled(sampler)).toEqual(near(expected));
  await sampler.close();
  expect((await failure(sampler.sample(prompt()))).code).toBe("closed");
  await service.rest.deleteCheckpoint({ path });
  expect([server.loadedModels(), savedNames(server)]).toEqual([[], []]);
  expect((await failure(service.createSamplingClient({ model_path: path }))).param).toBe("model_path");
});

test("a sampler that has given out its handle is not unloaded to make room", async () => {
  const { server, training } = await skyrl();
  const expected = await logprobsOf(training);
  const handle = (await training.saveWeightsAndGetSamplingClient()).getHandle();
  for (let i = 0; i < 4; i++) await Promise.all([step(training), training.saveWeightsAndGetSamplingClient()]);
  const { base_url: baseUrl } = JSON.parse(Buffer.from(handle, "base64url"));
  const { service } = serviceFor({ baseUrl, apiKey: server.apiKey });
  expect(await sampled(await service.createSamplingClient({ handle }))).toEqual(near(expected));
});

test("on a GPU, a sampler is refused once its model has saved newer weights", async () => {
  const { service, training } = await skyrl({ backend: "gpu" });
  const [old, expected] = [await training.saveWeightsAndGetSamplingClient(), await logprobsOf(training)];
  await step(training);
  expect(await sampled(old)).toEqual(near(expected));
  const named = await service.createSamplingClient({
    model_path: (await training.saveWeightsForSampler({ name: "a" })).path,
  });
  expect(await sampled(named)).toEqual(near(await logprobsOf(training)));
  await training.saveWeightsAndGetSamplingClient();
  for (const sampler of [old, named]) expect((await failure(sampled(sampler))).problem).toContain("saved last");
  const ahead = { service, base_model: "tinkex/tiny", directory: scratch(), stepsAhead: 1, recipe: expect.unreachable };
  expect((await failure(trainLoop(ahead))).param).toBe("stepsAhead");
});

test.each([
  [{}, { base_model: "Qwen/Qwen3-8B" }],
  [{}, { train_unembed: true }],
  [{}, { optimizer_config: { type: "dimuon", version: 1 } }],
  [{ release: 0.4 }, { train_mlp: false }],
  [{ release: 0.4, backend: "gpu" }, { train_attn: false }],
])("on %j, a model with %j is refused", async (options, params) => {
  const { server, service, training } = await skyrl(options);
  expect((await failure(service.createLoraTrainingClient({ ...TINY, ...params }))).param).toBe(Object.keys(params)[0]);
  expect(server.loadedModels()).toEqual([training.modelId]);
});

test.each([
  [{}, { grad_clip_norm: 1 }],
  [{}, { weight_decay: 0.1 }],
  [{ release: 0.4, backend: "gpu" }, { beta2: 0.999 }],
])("on %j, a step with %j is refused, although the current GPU back ends take it", async (options, params) => {
  const { training } = await skyrl(options);
  expect(thrown(() => training.optimStep(params)).param).toBe(Object.keys(params)[0]);
  await expect((await skyrl({ backend: "gpu" })).training.optimStep(params)).resolves.toBeDefined();
});

test("what the server would drop from a sample or a datum is refused", async () => {
  const { service, training } = await skyrl();
  expect((await failure(service.createSamplingClient({ base_model: "Qwen/Qwen3-8B" }))).param).toBe("base_model");
  const sampler = await service.createSamplingClient({ base_model: "tinkex/tiny" });
  expect((await failure(sampler.sample(prompt(1, { topk_sample_logprobs: 2 })))).param).toBe("topk_sample_logprobs");
  const refused = (changes) =>
    thrown(() => training.forward({ data: [{ ...datum(1, 1), ...changes }], loss_fn: "cross_entropy" })).param;
  const image = { type: "image", format: "png", data: "AAAA", expected_tokens: 1 };
  expect(refused({ model_input: { chunks: [image] } })).toBe("data[0].model_input");
  expect(refused({ loss_fn_inputs: { target_tokens: [[1, 2]], weights: [[1, 1]] } })).toBe(
    "data[0].loss_fn_inputs.target_tokens",
  );
});

test("a release whose back end cannot be told is refused, and keeps no model", async () => {
  const server = imitation("SkyRL", { release: 0.2 });
  const { service } = serviceFor(server, { fetch: server.fetch });
  expect((await failure(service.createLoraTrainingClient(TINY))).hint).toContain("0.3 to 0.5");
  expect(server.loadedModels()).toEqual([]);
});

test("unload frees an adapter slot", async () => {
  const { server, service, training } = await skyrl({ slots: 1 });
  const { path } = await training.saveState({ name: "a" });
  expect((await failure(service.createLoraTrainingClient(TINY))).message).toContain("Maximum number of LoRA adapters");
  await training.unload();
  const resumed = await service.createTrainingClientFromState({ path, optimizer: true });
  expect(server.loadedModels()).toEqual([resumed.modelId]);
});

test.each([false, true])("closing, with abandon: %s, clears the gradients and frees everything", async (abandon) => {
  const { server, service, training } = await skyrl();
  await training.saveWeightsAndGetSamplingClient();
  await training.forwardBackward(batch());
  const before = server.requests.length;
  await service.close({ abandon });
  expect([server.loadedModels(), savedNames(server)]).toEqual([[], []]);
  const steps = server.requests.slice(before).filter(({ route }) => route === "optim_step");
  expect(steps.map(({ body }) => body.adam_params.learning_rate)).toEqual([0]);
});

test("the model of a script that was killed at once is freed when its session expires", async () => {
  const { server } = await skyrl();
  await expect.poll(() => server.requests.some(({ route }) => route === "session_heartbeat")).toBe(true);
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
  expect((await training.forward(batch())).metrics["loss:sum"]).toBeGreaterThan(0);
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
