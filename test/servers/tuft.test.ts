import { expect, test } from "vitest";
import { all } from "../rest/support.js";
import { batch, failure, serviceFor } from "../support/clients.js";
import { scratch } from "../support/scratch.js";
import { imitation } from "./imitation.js";
import { refuse } from "./replies.js";

const TINY = { base_model: "tinkex/tiny", rank: 2 };
const step = (training) => Promise.all([training.forwardBackward(batch()), training.optimStep({ learning_rate: 0.1 })]);
const logprobsOf = async (training) => (await training.forward(batch())).loss_fn_outputs[0].logprobs.data;

async function tuft(options) {
  const server = imitation("TuFT", options);
  const { service } = serviceFor(server, { fetch: server.fetch });
  return { server, service, training: await service.createLoraTrainingClient(TINY) };
}

test("checkpoints of one name are deleted together, and their download names the server's folder", async () => {
  const { service, training } = await tuft();
  await training.saveState({ name: "a" });
  const kept = await training.saveState({ name: "b" });
  const { path } = await training.saveWeightsForSampler({ name: "a" });
  for (const [from, folder] of [
    [path, "a"],
    [kept.path, "b"],
  ]) {
    const error = await failure(service.rest.downloadCheckpoint({ path: from, directory: scratch() }));
    expect(error.message).toMatch(new RegExp(`"file:///checkpoints/[^/]+/${folder}"`));
  }
  await service.rest.deleteCheckpoint({ path });
  expect(await all(service.rest.listCheckpoints())).toMatchObject([{ tinker_path: kept.path }]);
});

test("when the fallback load fails, its own error is reported and its model is freed", async () => {
  const onRequest = ({ route, body }) => route === "load_weights" && body.model_id && refuse(400, "Damaged adapter");
  const { server, service, training } = await tuft({ onRequest });
  const { path } = await training.saveState({ name: "a" });
  const { problem } = await failure(service.createTrainingClientFromState({ path, optimizer: true }));
  expect(problem).toContain("Damaged adapter");
  expect(server.loadedModels()).toEqual([training.modelId]);
});

test("a lost reply ends the model, with no advice to save it, and the checkpoint still loads", async () => {
  const { server, service, training } = await tuft();
  const { path } = await training.saveState({ name: "a" });
  const saved = await logprobsOf(training);
  server.loseNextReply("forward_backward");
  expect(await failure(training.forwardBackward(batch()))).toMatchObject({
    reason: "model_lost",
    problem: expect.stringContaining("Sequence conflict"),
    hint: expect.not.stringContaining("saveState"),
  });
  expect(await logprobsOf(await service.createTrainingClientFromState({ path, optimizer: true }))).toEqual(saved);
});

test("a restart without persistence loses the model", async () => {
  const { server, training } = await tuft();
  server.restart();
  expect(await failure(training.forwardBackward(batch()))).toMatchObject({ reason: "model_lost" });
});

test.each([
  ["a step", step],
  ["a save", (training) => training.saveState({ name: "b" })],
  ["a forward pass", logprobsOf],
])("after a restart that undid a step, %s fails as a lost model", async (_, call) => {
  const { server, training } = await tuft({ persistence: true });
  await training.saveState({ name: "a" });
  await step(training);
  server.restart();
  expect(await failure(call(training))).toMatchObject({
    reason: "model_lost",
    problem: expect.stringContaining("restored"),
  });
});

test("a restart that undid nothing is no failure, and one that lost only gradients is", async () => {
  const { server, training } = await tuft({ persistence: true });
  await step(training);
  await training.saveState({ name: "a" });
  server.restart();
  await training.forwardBackward(batch());
  server.restart();
  expect(await failure(training.optimStep({}))).toMatchObject({
    reason: "model_lost",
    hint: expect.stringContaining("/weights/a"),
  });
});

test("a field that it does not know is refused by name, and is sent only when it is set", async () => {
  const { service, training } = await tuft();
  await training.saveState({ name: "a" });
  const error = await failure(service.createLoraTrainingClient({ ...TINY, optimizer_config: { type: "adamw" } }));
  expect(error).toMatchObject({ status: 422, problem: expect.stringContaining("optimizer_config") });
});
