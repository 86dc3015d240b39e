import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ModelInput } from "tinkex";
import { datum, localService } from "../support/clients.js";
import { scratch } from "../support/scratch.js";

export const metricsText = (directory) => readFileSync(join(directory, "metrics.jsonl"), "utf8");
export const metricsOf = (directory, type = "step") =>
  metricsText(directory)
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line))
    .filter((line) => line.type === type);
export const recordOf = (directory) => JSON.parse(readFileSync(join(directory, "run.json"), "utf8"));

export const conversations = [..."abcde"].map((letter, i) => ({ prompt: letter, completion: letter.repeat(i + 1) }));
export const preferences = conversations.map(({ prompt, completion }) => ({
  prompt,
  chosen: completion,
  rejected: "z",
}));

/** Small settings that need no server to be written down. */
export const SMALL = { base_model: "tinkex/tiny", lora: { rank: 2 }, learning_rate: 1e-2, batchSize: 2 };

/** A local server that notes each operation, and the params of a run on it. `setup.fault` may be set at any time. */
export async function trainingSetup(options) {
  const setup = { operations: [], events: [], fault: undefined };
  const faults = (request) => {
    setup.operations.push(request.operation);
    return setup.fault?.(request);
  };
  const { service, server } = await localService({ faults }, options);
  return Object.assign(setup, {
    service,
    server,
    params: { ...SMALL, service, directory: scratch(), onProgress: (event) => setup.events.push(event) },
    count: (operation) => setup.operations.filter((name) => name === operation).length,
    of: (type) => setup.events.filter((event) => event.type === type),
    /** Logprobs that are equal only if the weights are. */
    async weights({ statePath }) {
      const training = await service.createTrainingClientFromState({ path: statePath, optimizer: false });
      return (await training.forward({ data: [datum(97, 6)], loss_fn: "cross_entropy" })).loss_fn_outputs;
    },
  });
}

/** Params and options under which a run is aborted when a step has been recorded. */
export function abortingAt(step, params) {
  const controller = new AbortController();
  const onProgress = (event) => event.type === "step" && event.step === step && controller.abort(new Error("enough"));
  return [{ ...params, onProgress }, { signal: controller.signal }];
}

export const turn = (prompt, tokens, sequence_id) => ({
  prompt: ModelInput.fromTokens(prompt),
  sequence: { tokens, logprobs: tokens.map((token) => -token / 100), sequence_id },
});

/** A rollout of one request, whose sequences all become turns. */
export const sampling =
  (settings, num_samples) =>
  async (problem, { sampler, seed }) => {
    const prompt = ModelInput.fromTokens([problem]);
    const sampling_params = { max_tokens: 2, seed, ...settings };
    const { sequences } = await sampler.sample({ prompt, num_samples, sampling_params });
    return { turns: sequences.map((sequence) => ({ prompt, sequence })) };
  };

/** Records the JSON bodies that are sent to a route. */
export async function onTheWire(change = (call) => call) {
  const bodies = [];
  const record = (next) => (call) => {
    if (call.body) bodies.push({ operation: call.operation, ...JSON.parse(Buffer.from(call.body)) });
    return next(change(call));
  };
  const setup = await trainingSetup({ encoding: "json", middleware: [record] });
  const sent = (operation) => bodies.filter((body) => body.operation === operation);
  const advantages = () =>
    sent("forwardBackward")[0].forward_backward_input.data.map((datum) =>
      datum.loss_fn_inputs.advantages.data.filter(Boolean),
    );
  return Object.assign(setup, { sent, advantages });
}
