import { expect, test } from "vitest";
import { failure, localService } from "../support/clients.js";
import { scratch } from "../support/scratch.js";

const TINY = { base_model: "tinkex/tiny", rank: 2 };
const user_metadata = { renderer_name: "qwen3" };

/** Counts the requests for a training run, and answers them with `status` while it is set. */
function runLookups() {
  const lookups = { count: 0, status: undefined };
  const fetch = (url, init) => {
    if (!/\/training_runs\/[^/]+$/.test(String(url))) return globalThis.fetch(url, init);
    lookups.count++;
    return lookups.status ? Response.json({ detail: "no" }, { status: lookups.status }) : globalThis.fetch(url, init);
  };
  return { lookups, fetch };
}

test("a sampler knows its run's metadata, and asks the server at most once", async () => {
  const { lookups, fetch } = runLookups();
  const { service } = await localService({}, { fetch });
  const training = await service.createLoraTrainingClient({ ...TINY, user_metadata });
  const unnamed = await training.saveWeightsAndGetSamplingClient();
  const base = await service.createSamplingClient({ base_model: TINY.base_model });
  expect(await unnamed.getTrainingMetadata()).toEqual(user_metadata);
  expect(await base.getTrainingMetadata()).toBeUndefined();
  expect(lookups.count).toBe(0);

  const { path } = await training.saveWeightsForSampler({ name: "a" });
  const named = await service.createSamplingClient({ model_path: path });
  expect([await named.getTrainingMetadata(), await named.getTrainingMetadata()]).toEqual([
    user_metadata,
    user_metadata,
  ]);
  expect(lookups.count).toBe(1);

  const join = async (handle) => (await service.createSamplingClient({ handle })).getTrainingMetadata();
  expect(await join(unnamed.getHandle())).toEqual(user_metadata);
  expect(await join(base.getHandle())).toBeUndefined();
  const { training_run_id, ...older } = JSON.parse(Buffer.from(named.getHandle(), "base64url").toString());
  expect(await join(Buffer.from(JSON.stringify(older)).toString("base64url"))).toEqual(user_metadata);
});

test("a run that the server does not show has no metadata, and other failures throw", async () => {
  const { lookups, fetch } = runLookups();
  const { service } = await localService({}, { fetch });
  const training = await service.createLoraTrainingClient({ ...TINY, user_metadata });
  const { path } = await training.saveWeightsForSampler({ name: "a" });
  const ask = async (status) => {
    lookups.status = status;
    return (await service.createSamplingClient({ model_path: path })).getTrainingMetadata();
  };
  expect(await ask(403)).toBeUndefined();
  expect(await ask(404)).toBeUndefined();
  expect((await failure(ask(400))).status).toBe(400);
});

test("the local server keeps the metadata of a run loaded from state across a restart", async () => {
  const directory = scratch();
  const first = await localService({ directory });
  const { path } = await (await first.service.createLoraTrainingClient(TINY)).saveState({ name: "a" });
  const loaded = await first.service.createTrainingClientFromState({ path, optimizer: true, user_metadata });
  const saved = await loaded.saveWeightsForSampler({ name: "b" });
  await first.service.close();
  await first.server.close();

  const { service } = await localService({ directory });
  const sampler = await service.createSamplingClient({ model_path: saved.path });
  expect(await sampler.getTrainingMetadata()).toEqual(user_metadata);
});
