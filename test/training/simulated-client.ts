import { TinkerError } from "tinkex";
import { expect } from "vitest";
import { datum, prompt } from "../support/clients.js";
import { bitsOf, lastingFault, noFaults, passingFaults, simulate } from "./simulation.js";

export const STEPS = 4;

/** Issues every step before awaiting any, with saves and samples between them, and moves to a new model halfway. */
async function pipelinedRun(service, arm) {
  let training = await service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 2, seed: 3 });
  arm(training);
  const results = [];
  for (let step = 1; step <= STEPS; step++) {
    const data = [1, 2, 3].map((i) => datum(10 * step + i, 2));
    const loss = (logprobs) => ({ loss: logprobs[0][0], gradients: logprobs });
    const pass =
      step === 3
        ? training.forwardBackwardCustom({ data, loss })
        : training.forwardBackward({ data, loss_fn: "cross_entropy" });
    results.push(
      pass.then(({ metrics }) => metrics["loss:sum"]),
      training.optimStep({ learning_rate: 0.01 * step }),
      training.saveState({ name: `step-${step}` }).then(() => "saved"),
    );
    if (step === 1) {
      const sample = (sampler) => sampler.sample(prompt(1, { sampling_params: { max_tokens: 2, seed: 1 } }));
      results.push(
        training
          .saveWeightsAndGetSamplingClient()
          .then(sample)
          .then(({ sequences }) => sequences[0].logprobs),
      );
    }
    if (step === 2) {
      await Promise.all(results);
      training = await service.createTrainingClientFromState({
        path: `tinker://${training.modelId}/weights/step-2`,
        optimizer: true,
      });
    }
  }
  return Promise.all(results);
}

export async function simulateClient(options, meddle) {
  const { checkpoints, ...rest } = await simulate(options, ({ service, arm }) =>
    pipelinedRun(service, (training) => {
      meddle?.(training);
      arm();
    }),
  );
  return { ...rest, checkpoints: Object.fromEntries(checkpoints.map((saved) => [saved.name, bitsOf(saved)])) };
}

let reference;
export const cleanRun = () => {
  reference ??= simulateClient({ seed: 1, schedule: noFaults });
  return reference;
};

export async function checkPassingFaults(seed, sockets) {
  const clean = await cleanRun();
  const { outcome, checkpoints } = await simulateClient({ seed, sockets, schedule: passingFaults });
  expect(outcome).toEqual(clean.outcome);
  expect(checkpoints).toEqual(clean.checkpoints);
}

/** Each run must end in a typed error and leave no other weights. Enough of them have to leave some to compare. */
export async function checkLastingFaults(seeds, sockets) {
  const clean = await cleanRun();
  const schedule = lastingFault(["forwardBackward", "optimStep", "retrieveFuture"]);
  let compared = 0;
  for (const seed of seeds) {
    const { outcome, checkpoints } = await simulateClient({ seed, sockets, schedule });
    expect(outcome, `seed ${seed}`).toBeInstanceOf(TinkerError);
    const saved = Object.entries(checkpoints);
    expect(saved, `seed ${seed}`).toEqual(Object.entries(clean.checkpoints).slice(0, saved.length));
    if (saved.length > 0) compared++;
  }
  expect(compared).toBeGreaterThanOrEqual(seeds.length / 2);
}
