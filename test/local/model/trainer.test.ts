import { expect, test } from "vitest";
import { ModelError, Trainer } from "../../../src/local/model/index.js";
import { adam, bytes, config, example, gradientsOf, sum, takeGradients, train, warmAdapter } from "./support.js";

const batch = ["one", "a second datum", "three!", "and the fourth"].map((text) => example(bytes(text)));
const adapter = warmAdapter();

test("the rank sets the shapes, and the seed the initial values", () => {
  const tensors = (seed) => new Trainer(config({ rank: 8, seed })).adapter().tensors;
  expect(tensors(1)["unembed.lora_A"].shape).toEqual([8, 32]);
  expect(tensors(1)["unembed.lora_B"].shape).toEqual([265, 8]);
  expect(tensors(1)).toEqual(tensors(1));
  expect(tensors(1)).not.toEqual(tensors(1 + 2 ** 32));
});

test("gradients are bit-identical however the batch is split, and forward-only calls add none", () => {
  const trainer = Trainer.restore(adapter);
  trainer.run(batch.slice(0, 1), "cross_entropy", {}, true);
  trainer.run(batch, "cross_entropy", {}, false);
  trainer.run(batch.slice(1), "cross_entropy", {}, true);
  expect(takeGradients(trainer)).toEqual(gradientsOf(adapter, batch));
});

test("a step reports the norm before clipping and zeroes the gradients", () => {
  const squares = Object.values(gradientsOf(adapter, batch)).map((data) => sum(data.map((g) => g * g)));
  const trainer = Trainer.restore(adapter);
  trainer.run(batch, "cross_entropy", {}, true);
  expect(trainer.step(adam({ grad_clip_norm: 0.1 })).gradNorm).toBeCloseTo(Math.sqrt(sum(squares)), 9);
  expect(trainer.step(adam()).gradNorm).toBe(0);
});

test("a snapshot continues bit-identically with its optimizer state, and differently without", () => {
  const original = train(new Trainer(config()), batch, 3);
  const [saved, state] = [original.adapter(), original.optimizerState()];
  const expected = train(original, batch, 3).adapter();
  expect(train(Trainer.restore(saved), batch, 3).adapter()).not.toEqual(expected);
  expect(train(Trainer.restore(saved, state), batch, 3).adapter()).toEqual(expected);
});

const refusal = (message) => expect.objectContaining({ name: "ModelError", message: expect.stringMatching(message) });
const policy = (inputs = {}) => example([1, 2, 3], { logprobs: [-5, -5], advantages: [1, 1], ...inputs });
const mask = (...values) => policy({ sequence_ratio_mask: values });
// The shared ratio makes the two terms cancel in the loss, but not in the gradient.
const steep = policy({ sequence_ratio_mask: [1, 1], advantages: [1e300, -1e300] });
const wide = { clip_low_threshold: 0, clip_high_threshold: 100 };

test.each([
  [/no loss stable_reinforce/, "stable_reinforce", {}, [policy()]],
  [/no loss constructor/, "constructor", {}, [policy()]],
  [/ppo has no option beta/, "ppo", { beta: 1 }, [policy()]],
  [/beta must be a number/, "dro", { beta: "1" }, [policy()]],
  [/beta must be a number/, "dro", { beta: Number.NaN }, [policy()]],
  [/not epsilons/, "ppo", { clip_high_threshold: 0.2 }, [policy()]],
  [/Datum 1: ppo does not use the input weights/, "ppo", {}, [policy(), policy({ weights: [1, 1] })]],
  [/Datum 1: model_input\[1\] is 265/, "cross_entropy", {}, [batch[0], example([1, 265, 2])]],
  [/Datum 1: target_tokens\[1\] is -100/, "cross_entropy", {}, [batch[0], example([1, 2, -100])]],
  [/Datum 0: model_input has 4097 tokens/, "cross_entropy", {}, [example(Array(4098).fill(1))]],
  [/Datum 0: model_input has 0 tokens/, "cross_entropy", {}, [example([1])]],
  [/Datum 1: sequence_ratio_mask is all zeros/, "gspo", {}, [mask(1, 1), mask(0, 0)]],
  [/Datum 1: .* loss is not finite/, "importance_sampling", {}, [policy(), policy({ logprobs: [-1e4, 0] })]],
  [/gradient is not finite/, "gspo", wide, [steep]],
])("run refuses %s and keeps its gradients", (message, loss, options, examples) => {
  const trainer = Trainer.restore(adapter);
  trainer.run(batch, "cross_entropy", {}, true);
  expect(() => trainer.run(examples, loss, options, true)).toThrow(refusal(message));
  expect(takeGradients(trainer)).toEqual(gradientsOf(adapter, batch));
});

test.each([[/weights non-finite/, { learning_rate: 1e300 }]])(
  "step refuses %s and changes nothing",
  (message, params) => {
    const trainer = Trainer.restore(adapter);
    trainer.run(batch, "cross_entropy", {}, true);
    expect(() => trainer.step(adam(params))).toThrow(refusal(message));
    trainer.step(adam());
    expect(trainer.adapter()).toEqual(train(Trainer.restore(adapter), batch, 1).adapter());
  },
);

test.each([{ rank: 0 }, { rank: 129 }, { rank: 1.5 }, { train_attn: false, train_mlp: false, train_unembed: false }])(
  "the config %j is refused",
  (overrides) => expect(() => new Trainer(config(overrides))).toThrow(ModelError),
);

test("a snapshot that does not fit its config is refused", () => {
  expect(() => Trainer.restore({ ...adapter, config: config({ rank: 8 }) })).toThrow(refusal(/shape \[8, 32\]/));
  const state = new Trainer(config({ train_mlp: false })).optimizerState();
  expect(() => Trainer.restore(adapter, state)).toThrow(refusal(/mlp\.up\.lora_A\.exp_avg/));
});
