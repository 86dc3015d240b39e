// SkyRL itself, with small random models. What it applies is compared with torch.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { loadTokenizer, ModelInput, ServiceClient } from "tinkex";
import {
  createClient,
  createModel,
  createSession,
  forwardBackward,
  optimStep,
  retrieveFuture,
  sampleAsync,
  saveWeightsForSampler,
  unloadModel,
} from "tinkex/api";
import { createRenderer } from "tinkex/chat";
import { startLocalServer } from "tinkex/local";
import { trainDpo, trainRl, trainSupervised } from "tinkex/train";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { captureBatch } from "../../src/runtime/wire/batch.js";
import { decodeTrainingResult, encodeTrainingRequest } from "../../src/runtime/wire/protobuf/messages.js";
import { batch, datum, failure, prompt, thrown } from "../support/clients.js";
import { metricsOf } from "../train/support.js";
import { fresh, smallModels, torch } from "./support.js";

const RANK = 4;
const directory = fresh();
let models;
let server;
let base_model;

beforeAll(async () => {
  models = await smallModels();
  server = await startLocalServer({ model: models.llama, directory, maxRank: RANK, maxModels: 3 });
  base_model = server.model;
});
afterAll(() => server?.close());

const connect = ({ baseUrl, apiKey } = server) => new ServiceClient({ baseUrl, apiKey });

function client() {
  const service = connect();
  onTestFinished(() => service.close({ abandon: true }));
  return service;
}

const create = (service, more) => service.createLoraTrainingClient({ base_model, rank: RANK, seed: 1, ...more });
const step = (training) =>
  Promise.all([training.forwardBackward(batch(2)), training.optimStep({ learning_rate: 0.02 })]);
const logprobsOf = async (training) => (await training.forward(batch())).loss_fn_outputs[0].logprobs.data;
/** The same logprobs as `logprobsOf`, from a sampler. */
const sampled = async (sampler) =>
  (await sampler.computeLogprobs({ prompt: ModelInput.fromTokens([1, 2, 3, 4]) })).slice(1);
const near = (values) => values.map((value) => expect.closeTo(value, 3));
const download = async ({ rest }, path) => (await rest.downloadCheckpoint({ path, directory: fresh() })).directory;

describe("the gradient that the server applies", () => {
  const [EPS, RATE] = [1e4, 10];
  const ADAM = { beta1: 0, beta2: 0, eps: EPS };
  const REPLIES = ["Yes.", "No, not at all, and not on any other day either.", "Perhaps tomorrow."];
  let found;

  beforeAll(async () => {
    await using service = connect();
    // One step first, since a new adapter's A has no gradient.
    const first = await create(service);
    await step(first);
    const { path: from } = await first.saveState({ name: "start" });
    await first.unload();

    const tokenizer = await loadTokenizer(base_model);
    const renderer = createRenderer("template", tokenizer);
    const rowOf = (question, reply) => {
      const asked = ModelInput.toTokens(renderer.prompt([{ role: "user", content: question }]));
      const answer = tokenizer.encode(`${reply}<|im_end|>`);
      return { tokens: [...asked, ...answer], trained: answer.length };
    };
    const steps = {};
    const loop = {
      service,
      base_model,
      from,
      tokenizer,
      steps: 1,
      learning_rate: RATE,
      schedule: "constant",
      adam: ADAM,
    };
    const record = async (name, kind, rows, { statePath }) => {
      steps[name] = { kind, rows, after: await download(service, statePath) };
    };

    const data = REPLIES.map((completion, i) => ({ prompt: "Is it so? ".repeat(1 + 4 * i).trim(), completion }));
    for (const weighting of ["token", "example"]) {
      const rows = data.map((row) => rowOf(row.prompt, row.completion));
      await record(weighting, weighting, rows, await trainSupervised({ ...loop, directory: fresh(), data, weighting }));
    }

    const pairs = data.map(({ prompt, completion }, i) => ({
      prompt,
      chosen: completion,
      rejected: REPLIES[(i + 1) % 3],
    }));
    const sides = pairs.flatMap(({ prompt, chosen, rejected }) => [rowOf(prompt, chosen), rowOf(prompt, rejected)]);
    await record(
      "dpo",
      "dpo",
      sides,
      await trainDpo({ ...loop, directory: fresh(), data: pairs, reference: { base_model } }),
    );

    const episodes = [];
    const played = await trainRl({
      ...{
        ...loop,
        directory: fresh(),
        problems: [
          [5, 6],
          [7, 8, 9, 10, 11, 12],
        ],
        groupSize: 3,
      },
      async rollout(problem, { sampler, seed }) {
        const input = ModelInput.fromTokens(problem);
        const reward = episodes.filter((other) => other.problem === problem).length;
        const episode = { problem, advantage: reward - 1 };
        episodes.push(episode);
        const { sequences } = await sampler.sample({
          prompt: input,
          sampling_params: { max_tokens: 2 + 2 * reward, seed },
        });
        const [{ tokens, logprobs }] = sequences;
        Object.assign(episode, { tokens: [...problem, ...tokens], trained: tokens.length, logprobs });
        return { turns: [{ prompt: input, sequence: sequences[0] }], reward };
      },
      reward: ({ reward }) => reward,
    });
    await record("rl", "importance_sampling", episodes, played);

    async function byHand(name, kind, rows, pass) {
      const training = await service.createTrainingClientFromState({ path: from, optimizer: false });
      await pass(training);
      await training.optimStep({ ...ADAM, learning_rate: RATE });
      await record(name, kind, rows, { statePath: (await training.saveState({ name })).path });
      await training.unload();
    }
    const datumOf = ({ tokens }, inputs) => ({
      model_input: ModelInput.fromTokens(tokens.slice(0, -1)),
      loss_fn_inputs: { target_tokens: tokens.slice(1), ...inputs },
    });
    const whole = [4, 9, 20].map((length, i) => ({
      tokens: Array.from({ length: length + 1 }, (_, at) => 100 * i + at),
      trained: length,
      // Above and below the sums of the logprobs, so that the gradients have both signs.
      target: length * (i % 2 ? -10 : -13),
      advantage: i - 0.75,
      logprobs: Array(length).fill(-11.5),
    }));
    await byHand("custom", "square", whole, (training) =>
      training.forwardBackwardCustom({
        data: whole.map((row) => datumOf(row)),
        loss(logprobs) {
          const errors = logprobs.map((row, i) => row.reduce((sum, value) => sum + value) - whole[i].target);
          const gradients = logprobs.map((row, i) => row.map(() => 2 * errors[i]));
          return { loss: errors.reduce((sum, error) => sum + error ** 2, 0), gradients };
        },
      }),
    );
    for (const loss_fn of ["ppo", "cispo"]) {
      const data = whole.map((row) =>
        datumOf(row, { logprobs: row.logprobs, advantages: row.logprobs.map(() => row.advantage) }),
      );
      await byHand(loss_fn, loss_fn, whole, (training) => training.forwardBackward({ data, loss_fn }));
    }
    await byHand("accumulated", "token", whole, async (training) => {
      const data = whole.map((row) => datumOf(row, { weights: row.logprobs.map(() => 1) }));
      for (const part of [data.slice(0, 1), data.slice(1)])
        await training.forwardBackward({ data: part, loss_fn: "cross_entropy" });
    });

    found = await torch("gradients", {
      base: base_model,
      before: await download(service, from),
      eps: EPS,
      rate: RATE,
      steps,
    });
    console.log("The applied gradient against torch's:", found);
  });

  test.each(["token", "example", "dpo", "rl", "custom", "ppo", "cispo"])("is torch's for %s", (name) => {
    expect(found[name]).toEqual({ cosine: expect.closeTo(1, 5), ratio: expect.closeTo(1, 3) });
  });

  test("has torch's direction for batches of different sizes in one step, scaled by the first batch's share", () => {
    expect(found.accumulated).toEqual({ cosine: expect.closeTo(1, 5), ratio: expect.closeTo(1 / 3, 3) });
  });
});

test("a pass reports the summed loss", async () => {
  const training = await create(client());
  for (const { metrics, loss_fn_outputs } of [
    await training.forward(batch(2)),
    await training.forwardBackward(batch(2)),
  ]) {
    const total = loss_fn_outputs.flatMap(({ logprobs }) => logprobs.data).reduce((sum, value) => sum - value, 0);
    expect(metrics["loss:sum"]).toBeCloseTo(total, 3);
  }
});

test("sampling never undoes training, and each sampler keeps its weights, with more samplers than slots", async () => {
  const service = client();
  const training = await create(service);
  const samplers = [];
  for (let i = 0; i < 3; i++) {
    const sampler = await (i === 1
      ? service.createSamplingClient({ model_path: (await training.saveWeightsForSampler({ name: "named" })).path })
      : training.saveWeightsAndGetSamplingClient());
    samplers.push([sampler, await logprobsOf(training)]);
    // The sample is under way while the step is taken.
    await Promise.all([sampler.sample(prompt()), step(training)]);
  }
  const trained = await logprobsOf(training);
  for (const [sampler, expected] of samplers) expect(await sampled(sampler)).toEqual(near(expected));
  expect(await logprobsOf(training)).toEqual(trained);
  await training.unload();

  const unsampled = await create(service);
  for (let i = 0; i < 3; i++) await step(unsampled);
  expect(await logprobsOf(unsampled)).toEqual(near(trained));
  expect(samplers[0][1]).not.toEqual(near(trained));
});

test("RL samples ahead of training", async () => {
  const run = { service: client(), base_model, tokenizer: base_model, directory: fresh(), lora: { rank: RANK } };
  await trainRl({
    ...{ ...run, problems: [1], groupSize: 4, steps: 3, stepsAhead: 1, learning_rate: 0.02 },
    async rollout(_, { sampler, seed }) {
      const request = prompt(1, { sampling_params: { max_tokens: 4, seed } });
      return { turns: [{ prompt: request.prompt, sequence: (await sampler.sample(request)).sequences[0] }] };
    },
    reward: ({ turns }) => turns[0].sequence.tokens[0] / 49152,
  });
  const steps = metricsOf(run.directory);
  expect(steps.map(({ staleness }) => staleness)).toEqual([0, 1, 1]);
  // The first step is on-policy. The weights have moved on from each later step's sampler.
  expect(steps.map(({ sampler_kl }) => Math.abs(sampler_kl) < 1e-4)).toEqual([true, false, false]);
});

/** A model of a client that knows nothing of the server, as the official SDK does. */
async function plainModel(name = base_model) {
  const api = createClient({ baseUrl: server.baseUrl, apiKey: server.apiKey });
  onTestFinished(() => api.close());
  const done = async (future) => retrieveFuture(api, { request_id: (await future).request_id });
  const { session_id } = await createSession(api, { tags: [], sdk_version: "0.39.0" });
  const lora_config = { rank: RANK, seed: 1 };
  const { model_id } = await done(createModel(api, { session_id, model_seq_id: 0, base_model: name, lora_config }));
  let calls = 0;
  const next = () => ({ model_id, seq_id: ++calls });
  const pass = (params, forward_only) =>
    done(forwardBackward(api, encodeTrainingRequest({ ...captureBatch(params), ...next(), forward_only })));
  return {
    backward: (params = batch()) => pass(params, false),
    logprobs: async () => decodeTrainingResult(await pass(batch(), true)).loss_fn_outputs[0].logprobs.data,
    /** Resolves with the norm of the gradient. */
    step: async (adam_params = { learning_rate: 0 }) =>
      (await done(optimStep(api, { ...next(), adam_params }))).metrics["skyrl.ai/grad_norm"],
    async sampler() {
      const { path: model_path } = await done(saveWeightsForSampler(api, { ...next(), path: "a" }));
      return () => done(sampleAsync(api, { ...prompt(), model_path, num_samples: 1 }));
    },
    unload: () => done(unloadModel(api, { model_id })),
  };
}

// When one of these fails on a new release, the capability that makes up for it can go.
describe("without tinkex's help, this release still", () => {
  const TRAIN = { learning_rate: 0.02 };

  test("takes any model's name, and a datum with negative weights counts a billion times", async () => {
    const model = await plainModel("Qwen/Qwen3-8B");
    const norms = [];
    for (const weight of [1, 5, -1]) {
      const { model_input, loss_fn_inputs } = datum(1, 1);
      const data = [{ model_input, loss_fn_inputs: { ...loss_fn_inputs, weights: [weight] } }];
      await model.backward({ data, loss_fn: "cross_entropy" });
      norms.push(await model.step());
    }
    await model.unload();
    expect([norms[1] / norms[0], norms[2] / norms[0] / 1e9]).toEqual(near([1, 1]));
  });

  test("undoes training when older weights are sampled, and ignores grad_clip_norm", async () => {
    const model = await plainModel();
    const [first, sample] = [await model.logprobs(), await model.sampler()];
    await model.backward();
    // Clipped, this gradient would be far below eps.
    await model.step({ ...TRAIN, eps: 1e-6, grad_clip_norm: 1e-12 });
    expect(await model.logprobs()).not.toEqual(near(first));
    await sample();
    expect(await model.logprobs()).toEqual(near(first));
    await model.unload();
  });

  test("decays other models, and keeps an unloaded model's gradients for the next", async () => {
    const [idle, other] = [await plainModel(), await plainModel()];
    await idle.backward();
    await idle.step(TRAIN);
    const trained = await idle.logprobs();
    await other.step({ ...TRAIN, weight_decay: 10 });
    expect(await idle.logprobs()).not.toEqual(near(trained));
    await other.backward();
    await other.unload();
    const next = await plainModel();
    expect(await next.step()).toBeGreaterThan(0);
    for (const model of [idle, next]) await model.unload();
  });
});

describe("slots", () => {
  test("gradients that another client left are not applied", async () => {
    const model = await plainModel();
    await model.backward();
    await model.unload();
    const training = await create(client());
    expect((await training.optimStep({})).metrics["skyrl.ai/grad_norm"]).toBe(0);
  });

  test("a closed client leaves no model, no gradients and no temporary checkpoint", async () => {
    const service = connect();
    const training = await create(service);
    await training.saveWeightsAndGetSamplingClient();
    await training.forwardBackward(batch());
    await service.close();
    const taken = [await plainModel(), await plainModel(), await plainModel()];
    const norms = [];
    for (const model of taken) norms.push(await model.step());
    for (const model of taken) await model.unload();
    expect(norms).toEqual([0, 0, 0]);
    expect(readdirSync(directory, { recursive: true }).filter((name) => /temporary.*\.tar\.gz$/.test(name))).toEqual(
      [],
    );
  });
});

test("what the server would ignore or mistake is refused", async () => {
  const service = client();
  for (const [change, param] of [
    [{ base_model: "Qwen/Qwen3-8B" }, "base_model"],
    [{ train_unembed: true }, "train_unembed"],
    [{ rank: 2 * RANK }, "rank"],
  ]) {
    expect((await failure(create(service, change))).param).toBe(param);
  }
  const training = await create(service, { train_mlp: false });
  expect(thrown(() => training.optimStep({ grad_clip_norm: 1 })).param).toBe("grad_clip_norm");
  // This release does honour the choice of layers.
  const adapter = await download(service, (await training.saveWeightsForSampler({ name: "a" })).path);
  const { target_modules } = JSON.parse(readFileSync(join(adapter, "adapter_config.json"), "utf8"));
  expect(target_modules).toEqual(["k_proj", "o_proj", "q_proj", "v_proj"]);
});

test("an input past the engine's limit is refused", async () => {
  const service = client();
  const sampler = await service.createSamplingClient({ base_model });
  const long = sampler.sample({ ...prompt(), prompt: ModelInput.fromTokens(Array(2049).fill(1)) });
  const [error, { sequences }] = await Promise.all([failure(long), sampler.sample(prompt())]);
  expect([error.problem, sequences[0].tokens.length]).toEqual([expect.stringContaining("has 2049 tokens"), 4]);
  const pass = (await create(service)).forward({ data: [datum(1, 2049)], loss_fn: "cross_entropy" });
  expect((await failure(pass)).problem).toContain("has 2049 tokens");
});

test("an unknown token or a gradient that is not finite fails its own call, and harms no other model", async () => {
  const service = client();
  const [good, bad] = [await create(service), await create(service)];
  await good.forwardBackward(batch());
  expect((await failure(bad.forward({ data: [datum(49151)], loss_fn: "cross_entropy" }))).problem).toContain(
    "token id 49152",
  );
  const {
    model_input,
    loss_fn_inputs: { target_tokens },
  } = datum();
  const overflowing = {
    model_input,
    loss_fn_inputs: { target_tokens, logprobs: [-500, -500, -500], advantages: [1, 1, 1] },
  };
  const pass = bad.forwardBackward({ data: [overflowing], loss_fn: "importance_sampling" });
  const [error] = await Promise.all([failure(pass), bad.optimStep({}).catch(() => {})]);
  expect(error.problem).toContain("not finite");
  const { metrics } = await good.optimStep({ learning_rate: 0.02 });
  expect([metrics["skyrl.ai/grad_norm"] > 0, (await logprobsOf(good)).every(Number.isFinite)]).toEqual([true, true]);
});

test("a long input trains, with its activations computed again", async () => {
  const training = await create(client());
  const pass = { data: [datum(1, 300), ...batch(2).data], loss_fn: "cross_entropy" };
  const before = await training.forwardBackward(pass);
  expect(before.loss_fn_outputs.map(({ logprobs }) => logprobs.data.length)).toEqual([300, 3, 3]);
  await training.optimStep({ learning_rate: 0.01 });
  expect((await training.forward(pass)).metrics["loss:sum"]).toBeLessThan(before.metrics["loss:sum"]);
});

test("a trained Qwen3 has the logprobs that transformers gives its download", async () => {
  await using qwen = await startLocalServer({ model: models.qwen3, maxRank: RANK, maxModels: 1 });
  await using service = connect(qwen);
  const training = await create(service, { base_model: qwen.model });
  const untrained = await logprobsOf(training);
  await step(training);
  const adapter = await download(service, (await training.saveWeightsForSampler({ name: "a" })).path);
  const expected = near(await torch("logprobs", { base: qwen.model, adapter, tokens: [1, 2, 3, 4] }));
  expect(await logprobsOf(training)).toEqual(expected);
  expect(untrained).not.toEqual(expected);
});
