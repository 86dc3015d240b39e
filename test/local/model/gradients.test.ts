import { describe, expect, test } from "vitest";
import { Trainer } from "../../../src/local/model/index.js";
import { createFactors, loadFactors, merge } from "../../../src/local/model/lora.js";
import { createRandom } from "../../../src/local/model/matrix.js";
import { forward } from "../../../src/local/model/network.js";
import { slowTest } from "../../support/effort.js";
import { bytes, example, gradientsOf, pair, sum, warmAdapter } from "./support.js";

/** In float64, because differences of the float32 logprobs that `run` returns would be mostly rounding. */
function exactLogprobs(adapter, { tokens, inputs }) {
  const { data, cols } = forward(merge(loadFactors(createFactors(adapter.config), adapter.tensors)), tokens).logprobs;
  const width = inputs.target_tokens.shape[1] ?? 1;
  return inputs.target_tokens.data.map((target, i) => data[Math.floor(i / width) * cols + target]);
}

/** Compares each tensor's gradient with a central difference of `reference` along a random direction. */
function expectGradients(adapter, datum, gradients, reference) {
  const h = 1e-7;
  for (const [name, { shape, data }] of Object.entries(adapter.tensors)) {
    const random = createRandom(0, name);
    const direction = data.map(() => random() - 0.5);
    const at = (step) => {
      const moved = { shape, data: data.map((value, i) => value + step * direction[i]) };
      return reference(exactLogprobs({ ...adapter, tensors: { ...adapter.tensors, [name]: moved } }, datum));
    };
    const numeric = (at(h) - at(-h)) / (2 * h);
    expect(Math.abs(numeric), name).toBeGreaterThan(1e-4);
    expect(sum(gradients[name].map((g, i) => g * direction[i])) / numeric, name).toBeCloseTo(1, 3);
  }
}

const adapter = warmAdapter();
const sequence = [257, ...bytes("gradients"), 258];
const p0 = exactLogprobs(adapter, example(sequence));
// Both signs of advantage meet ratios below, inside and above every clip range used here.
const ratios = [1, 0.3, 0.3, 0.7, 0.7, 1.1, 1.1, 1.5, 5, 5];
const A = [0, 1, -0.5, 0.8, -1.2, 2, -0.7, 0.6, 0.9, -0.4];
const q = p0.map((p, i) => p - Math.log(ratios[i]));
const policy = { logprobs: q, advantages: A };

const clip = (value, low, high) => Math.min(Math.max(value, low), high);
const clipped = (r, i, low, high) => -Math.min(r * A[i], clip(r, low, high) * A[i]);
const ppo = (low, high) => (p, i) => clipped(Math.exp(p - q[i]), i, low, high);
const cispo = (low, high) => (p, i) => -clip(ratios[i], low, high) * p * A[i];
const dro = (beta) => (p, i) => -(p * A[i] - (beta * (p - q[i]) ** 2) / 2);
const gspo = (s, low, high) => (p, i) => clipped(s * Math.exp(p - p0[i]), i, low, high);
const bounds = (low, high) => ({ clip_low_threshold: low, clip_high_threshold: high });
const masked = (...kept) => ({ ...policy, sequence_ratio_mask: A.map((_, i) => (kept.includes(i) ? i : 0)) });

describe.each([
  ["cross_entropy", "weighted", { weights: A }, {}, (p, i) => -A[i] * p],
  ["cross_entropy", "without weights", {}, {}, (p) => -p],
  ["importance_sampling", "by default", policy, {}, (p, i) => -Math.exp(p - q[i]) * A[i]],
  ["ppo", "by default", policy, {}, ppo(0.8, 1.2)],
  ["ppo", "with bounds", policy, bounds(0.5, 2), ppo(0.5, 2)],
  ["cispo", "by default", policy, {}, cispo(0, 4)],
  ["cispo", "with bounds", policy, bounds(0.5, 2), cispo(0.5, 2)],
  ["dro", "by default", policy, {}, dro(0.05)],
  ["dro", "with beta", policy, { beta: 0.7 }, dro(0.7)],
  ["gspo", "above its range", masked(3, 8), {}, gspo(Math.sqrt(0.7 * 5), 0.9997, 1.0004)],
  ["gspo", "below its range", masked(1, 5), {}, gspo(Math.sqrt(0.3 * 1.1), 0.9997, 1.0004)],
  ["gspo", "inside its range", masked(3, 7), bounds(0.5, 2), gspo(Math.sqrt(0.7 * 1.5), 0.5, 2)],
])("%s %s", (loss, _, inputs, options, term) => {
  const datum = example(sequence, inputs);
  const reference = (logprobs) => sum(logprobs.map(term));

  test("is the sum of its formula over positions and datums", () => {
    const result = Trainer.restore(adapter).run([datum, datum], loss, options, false);
    expect(result.loss).toBeCloseTo(2 * reference(p0), 9);
    expect(result.logprobs).toEqual([Float32Array.from(p0), Float32Array.from(p0)]);
  });

  test("has the gradient of its formula", () => {
    expectGradients(adapter, datum, gradientsOf(adapter, [datum], loss, options), reference);
  });
});

test("cross_entropy takes several targets per position, repeated or with weights that cancel", () => {
  const weights = [0.5, 0.3, 0.2, 1, -1, 0, 0, 0, 0, 0.4, 0.1, 2];
  const targets = [1, 2, 3, 4, 5, 6, 7, 8, 9, 264, 264, 0];
  const datum = {
    tokens: bytes("soft"),
    inputs: { target_tokens: { shape: [4, 3], data: targets }, weights: { shape: [4, 3], data: weights } },
  };
  const { logprobs } = Trainer.restore(adapter).run([datum], "cross_entropy", {}, false);
  expect(logprobs).toEqual([Float32Array.from(exactLogprobs(adapter, datum))]);
  expectGradients(adapter, datum, gradientsOf(adapter, [datum]), (p) => -sum(p.map((value, i) => value * weights[i])));
});

slowTest("gradients hold past the attention windows, through a prompt of weight 0", () => {
  const datum = pair(bytes("The quick brown fox jumps over the lazy dog. ".repeat(3)), bytes("ok"));
  expectGradients(adapter, datum, gradientsOf(adapter, [datum]), (p) => -sum(p.slice(-2)));
});

test.each([
  ["train_attn", /\.attn\./, 16],
  ["train_mlp", /\.mlp\./, 8],
  ["train_unembed", /^unembed\./, 2],
])("%s alone trains just its own tensors", (flag, pattern, count) => {
  const partial = warmAdapter({ train_attn: false, train_mlp: false, train_unembed: false, [flag]: true });
  expect(Object.keys(partial.tensors)).toEqual(Array(count).fill(expect.stringMatching(pattern)));
  const datum = example(sequence);
  expectGradients(partial, datum, gradientsOf(partial, [datum]), (p) => -sum(p));
});

test("cross_entropy with weights -g has exactly the gradient of a loss whose derivative is g", () => {
  const weights = p0.map((p, i) => Math.exp(p - q[i]) * A[i]);
  expect(gradientsOf(adapter, [example(sequence, { weights })])).toEqual(
    gradientsOf(adapter, [example(sequence, policy)], "importance_sampling"),
  );
});

test("advantage 0 excludes a position whose ratio overflows", () => {
  const overflowing = example(sequence, { ...policy, logprobs: q.with(0, -1e9) });
  expect(gradientsOf(adapter, [overflowing], "ppo")).toEqual(gradientsOf(adapter, [example(sequence, policy)], "ppo"));
});
