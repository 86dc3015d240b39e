import { ModelInput } from "tinkex";
import { expect, test } from "vitest";
import { batch, datum, failure, localService } from "../support/clients.js";
import { TINY } from "./support.js";

const tokens = (length, first = 1) => Array.from({ length }, (_, i) => first + i);
const request = (ids, more) => ({
  prompt: ModelInput.fromTokens(ids),
  num_samples: 2,
  sampling_params: { max_tokens: 3, seed: 1, stop: [] },
  ...more,
});

test("work counts once however often it is resent, and work that fails not at all", async () => {
  const { server, service, events } = await localService({
    faults: ({ operation, count }) =>
      ["forwardBackward", "sampleAsync"].includes(operation) && count === 1
        ? { status: 503, applied: true, headers: { "retry-after-ms": "1" } }
        : undefined,
  });
  const training = await service.createLoraTrainingClient(TINY);
  await training.forwardBackward(batch(2));
  expect(events.retry).toHaveLength(1);
  await training.forward(batch(5));
  await failure(training.forward({ ...batch(), data: [datum(), datum(999)] }));
  const sampler = await training.saveWeightsAndGetSamplingClient();
  await sampler.sample(request(tokens(20)));
  await sampler.sample(request(tokens(21)));
  await failure(sampler.sample(request([999])));
  expect(server.usage).toEqual({
    trainedTokens: 6,
    forwardTokens: 15,
    prefilledTokens: 25,
    // One block of the second prompt, and both prompts again for their second sequences.
    cachedTokens: 16 + 20 + 21,
    sampledTokens: 12,
  });
});

test("a cache hit is whole blocks of the latest prompt under the same weights, and changes no result", async () => {
  const { service } = await localService();
  const sampler = await service.createSamplingClient({ base_model: TINY.base_model });
  const hits = async (...args) => (await sampler.sample(request(...args))).prompt_cache_hit_tokens;
  const content = ({ sequences }) => sequences.map(({ tokens, logprobs }) => [tokens, logprobs]);
  const branch = [...tokens(37), ...tokens(20, 100)];
  const cold = await sampler.sample(request(branch));
  expect([cold.prompt_cache_hit_tokens, await hits(tokens(48, 2)), await hits(tokens(48))]).toEqual([0, 0, 0]);
  // The last position is always computed, and so is a prompt that is scored.
  expect([await hits(tokens(48)), await hits(tokens(48), { prompt_logprobs: true })]).toEqual([32, 0]);
  const warm = await sampler.sample(request(branch));
  expect([warm.prompt_cache_hit_tokens, content(warm)]).toEqual([32, content(cold)]);
  const trained = await (await service.createLoraTrainingClient(TINY)).saveWeightsAndGetSamplingClient();
  expect((await trained.sample(request(branch))).prompt_cache_hit_tokens).toBe(0);
});
