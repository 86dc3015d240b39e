import { ModelInput } from "tinkex";
import { expect, test } from "vitest";
import { batch, failure, prompt, scriptedSampler, serviceFor } from "../support/clients.js";
import { seededRandom, virtualClock } from "../support/clock.js";
import { directServer } from "../support/direct.js";

test.each([1, 2, 3, 4, 5])("the meter equals the server's own count under retries (seed %i)", async (seed) => {
  const time = virtualClock(seed);
  const random = seededRandom(seed);
  const FAULTS = [{ drop: "before" }, { drop: "after" }, { drop: "during" }, { status: 504, applied: true }];
  const faults = ({ operation }) =>
    /forward|sampleAsync|retrieve/.test(operation) ? FAULTS[Math.floor(random() * 8)] : undefined;
  const server = directServer({ faults, config: { fwdbwd_max_chunk_len: 2, sample_use_retrieve_futures: seed > 3 } });
  const { service, events } = serviceFor(server, { fetch: server.fetch });
  async function work() {
    const training = await service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 1 });
    const loss = (logprobs) => ({ loss: 0, gradients: logprobs });
    const [sampler] = await Promise.all([
      training.saveWeightsAndGetSamplingClient(),
      training.forwardBackward(batch(5)),
      training.forward(batch(3)),
      training.forwardBackwardCustom({ data: batch(1).data, loss }),
    ]);
    await failure(sampler.sample(prompt(9999)));
    await sampler.sample(prompt(1, { num_samples: 3, sampling_params: { max_tokens: 4, stop: [] } }));
    await sampler.computeLogprobs({ prompt: "Hello" });
  }
  await time.run(work());
  expect(events.retry.length).toBeGreaterThan(3);
  expect(service.usage).toEqual(server.state.usage);
  expect(service.usage).toMatchObject({ trainedTokens: 18, forwardTokens: 12, prefilledTokens: 8, cachedTokens: 6 });
});

test("cached tokens are not counted as prefilled, and an image counts as it says", async () => {
  const json = { sequences: [{ stop_reason: "stop", tokens: [1, 2] }], prompt_cache_hit_tokens: 4 };
  const { service, sampler } = await scriptedSampler({ "poll p:0": [{ json }] });
  const before = service.usage;
  const image = ModelInput.fromImage({ data: Uint8Array.of(1), format: "png", expected_tokens: 7 });
  await sampler.sample(prompt(1, { prompt: ModelInput.concat(image, ModelInput.fromTokens([1, 2, 3])) }));
  expect(service.usage).toEqual({ ...before, prefilledTokens: 6, cachedTokens: 4, sampledTokens: 2 });
  expect(before.sampledTokens).toBe(0);
});
