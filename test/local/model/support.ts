import { Trainer } from "../../../src/local/model/index.js";

export const bytes = (text) => [...Buffer.from(text)];

export const config = (overrides = {}) => ({
  rank: 4,
  seed: 1,
  train_attn: true,
  train_mlp: true,
  train_unembed: true,
  ...overrides,
});

export const adam = (overrides = {}) => ({
  learning_rate: 0.01,
  beta1: 0.9,
  beta2: 0.95,
  eps: 1e-12,
  weight_decay: 0,
  grad_clip_norm: 0,
  ...overrides,
});

export const sampling = (overrides = {}) => ({
  numSamples: 1,
  maxTokens: 8,
  temperature: 1,
  topK: -1,
  topP: 1,
  seed: 1,
  promptLogprobs: false,
  topkPrompt: 0,
  topkSampled: 0,
  altTokens: 0,
  ...overrides,
});

const vector = (data) => ({ shape: [data.length], data });

/** A datum that predicts each token of `sequence` from those before it. */
export const example = (sequence, inputs = {}) => ({
  tokens: sequence.slice(0, -1),
  inputs: Object.fromEntries(
    Object.entries({ target_tokens: sequence.slice(1), ...inputs }).map(([name, data]) => [name, vector(data)]),
  ),
});

export const pair = (prompt, answer) =>
  example([...prompt, ...answer], { weights: [...prompt.slice(1).map(() => 0), ...answer.map(() => 1)] });

export function train(trainer, examples, steps, params = adam()) {
  for (let step = 0; step < steps; step++) {
    trainer.run(examples, "cross_entropy", {}, true);
    trainer.step(params);
  }
  return trainer;
}

/** An adapter a few steps in: at the start every B is zero, and so is the gradient of every A. */
export const warmAdapter = (overrides = {}) =>
  train(new Trainer(config(overrides)), [example(bytes("warm up"))], 2).adapter();

export const logprobsOf = (adapter, datum) => [
  ...Trainer.restore(adapter).run([datum], "cross_entropy", {}, false).logprobs[0],
];

/** Consumes the accumulated gradients: with beta1 0 the first moment is the gradient itself. */
export function takeGradients(trainer) {
  trainer.step(adam({ learning_rate: 0, beta1: 0 }));
  const { tensors } = trainer.optimizerState();
  return Object.fromEntries(
    Object.keys(trainer.adapter().tensors).map((name) => [name, tensors[`${name}.exp_avg`].data]),
  );
}

export function gradientsOf(adapter, examples, loss = "cross_entropy", options = {}) {
  const trainer = Trainer.restore(adapter);
  trainer.run(examples, loss, options, true);
  return takeGradients(trainer);
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);
