import { describe, expect, test } from "vitest";
import { CONTEXT_LENGTH, sample, Trainer } from "../../../src/local/model/index.js";
import { VOCAB_SIZE } from "../../../src/local/model/limits.js";
import { slowTest } from "../../support/effort.js";
import { bytes, config, example, logprobsOf, pair, sampling, sum, train, warmAdapter } from "./support.js";

const prompt = bytes("warm");
const adapter = warmAdapter();
const sequences = (options) => sample(adapter, prompt, sampling(options)).sequences;
const ranking = sequences({ maxTokens: 1, topkSampled: VOCAB_SIZE })[0].topk[0];

test("the base model is close to uniform, depends on distant context, and equals a new adapter", () => {
  const next = (from, text) => sample(from, bytes(text), sampling({ topkSampled: VOCAB_SIZE })).sequences[0].topk[0];
  const filler = " and so on".repeat(12);
  const base = next(undefined, `yes${filler}`);
  expect(sum(base.map(([, logprob]) => Math.exp(logprob)))).toBeCloseTo(1, 5);
  expect(-sum(base.map(([, logprob]) => Math.exp(logprob) * logprob))).toBeGreaterThan(Math.log(VOCAB_SIZE) - 0.4);
  expect(next(undefined, `not${filler}`)).not.toEqual(base);
  expect(next(new Trainer(config()).adapter(), `yes${filler}`)).toEqual(base);
});

test.each([false, true])("logprobs equal the trainer's whatever the shaping (prompt scored: %s)", (promptLogprobs) => {
  const options = sampling({ numSamples: 3, maxTokens: 110, temperature: 1.7, topK: 50, stop: [], promptLogprobs });
  for (const { tokens, logprobs } of sample(adapter, prompt, options).sequences) {
    expect(logprobs).toEqual(logprobsOf(adapter, example([...prompt, ...tokens])).slice(-110));
  }
});

describe("the distribution", () => {
  const frequency = (tokens, id) => tokens.filter((token) => token === id).length / tokens.length;
  const draws = (options) => sequences({ numSamples: 1024, maxTokens: 1, ...options }).map(({ tokens }) => tokens[0]);
  const ids = (count) => new Set(ranking.slice(0, count).map(([token]) => token));
  function shares(temperature, count = VOCAB_SIZE) {
    const masses = ranking.slice(0, count).map(([, logprob]) => Math.exp(logprob / temperature));
    return masses.map((mass) => mass / sum(masses));
  }
  function expectShares(tokens, expected) {
    for (const [i, share] of expected.slice(0, 4).entries()) {
      const deviation = Math.sqrt((share * (1 - share)) / tokens.length);
      expect(Math.abs(frequency(tokens, ranking[i][0]) - share)).toBeLessThan(4 * deviation);
    }
  }

  test.each([0.4, 1, 2])("follows temperature %d", (temperature) => {
    expectShares(draws({ temperature }), shares(temperature));
  });

  test.each([0, 1e-300])("is greedy at temperature %d", (temperature) => {
    expect(new Set(draws({ temperature }))).toEqual(ids(1));
  });

  test("top-k keeps the k best and renormalizes", () => {
    const tokens = draws({ topK: 3 });
    expect(new Set(tokens)).toEqual(ids(3));
    expectShares(tokens, shares(1, 3));
  });

  test("top-p keeps the fewest tokens that reach its mass, after temperature and top-k", () => {
    const mass = sum(shares(2, 10).slice(0, 3));
    expect(new Set(draws({ temperature: 2, topK: 10, topP: mass - 1e-4 }))).toEqual(ids(3));
    expect(new Set(draws({ temperature: 2, topK: 10, topP: mass + 1e-4 }))).toEqual(ids(4));
  });

  test("alternatives follow the temperature but not the truncation", () => {
    const options = (seed) => sampling({ altTokens: 256, temperature: 0.5, topK: 1, seed });
    const results = [1, 2, 3, 4].map((seed) => sample(adapter, [...prompt, 0], options(seed)).altTokens);
    expectShares(
      results.flatMap(({ tokens }) => tokens.slice(-256)),
      shares(0.5),
    );
    const [{ tokens, logprobs }] = results;
    const own = new Map(ranking);
    expect(tokens).toHaveLength(prompt.length * 256);
    expect(logprobs.slice(-256)).toEqual(tokens.slice(-256).map((token) => own.get(token)));
  });
});

test("a seed gives the same distinct samples every time", () => {
  const samples = sequences({ numSamples: 4 });
  expect(new Set(samples.map(({ tokens }) => tokens.join())).size).toBe(4);
  expect(sequences({ numSamples: 4 })).toEqual(samples);
  expect(sequences({ numSamples: 4, seed: 2 })).not.toEqual(samples);
});

test("prompt scores line up with the positions they describe", () => {
  const [, a, r, m] = prompt;
  const targets = { shape: [4, 2], data: [a, -1, -1, r, m, m, ranking[1][0], -1] };
  const result = sample(adapter, [...prompt, 0], sampling({ promptLogprobs: true, topkPrompt: 2, targets }));
  const p = logprobsOf(adapter, example([...prompt, 0]));
  expect(result.promptLogprobs).toEqual([null, ...p]);
  expect(result.targetLogprobs).toEqual([p[0], 0, 0, p[1], p[2], p[2], ranking[1][1], 0]);
  expect(result.topkPrompt).toEqual([null, ...Array(3).fill(expect.any(Array)), ranking.slice(0, 2)]);
});

describe.each([256, 258])("with end of sequence %d", (end) => {
  const script = [...bytes("aé"), 262, ...bytes("b"), end, ...bytes("cd")];
  const scripted = train(new Trainer(config({ rank: 16 })), [pair(prompt, script)], 20).adapter();

  test.each([
    [undefined, 6, "stop"],
    [[], 8, "length"],
    [["never"], 6, "stop"],
    [[99], 6, "stop"],
    [[262], 4, "stop"],
    [["never", "é"], 3, "stop"],
    [["é</tool"], 4, "stop"],
    [["call>b"], 5, "stop"],
    [["ma"], 6, "stop"],
  ])("stop %j ends after %d tokens", (stop, length, stop_reason) => {
    expect(sample(scripted, prompt, sampling({ temperature: 0, stop })).sequences).toMatchObject([
      { tokens: script.slice(0, length), stop_reason },
    ]);
  });
});

slowTest("max tokens defaults to 256, or to what the context leaves", () => {
  const options = sampling({ maxTokens: undefined, stop: [] });
  expect(sample(undefined, prompt, options).sequences[0].tokens).toHaveLength(256);
  expect(sample(undefined, Array(CONTEXT_LENGTH - 2).fill(1), options).sequences[0].tokens).toHaveLength(2);
});

test.each([
  [/4 tokens plus max_tokens 4093 exceeds/, prompt, { maxTokens: 4093 }],
  [/prompt\[1\] is 151644/, [1, 151644], {}],
  [/num_samples must be an integer from 1 to 1024/, prompt, { numSamples: 1025 }],
  [/Split the request/, prompt, { numSamples: 1024, maxTokens: 4000 }],
  [/top_p/, prompt, { topP: 0 }],
  [/topk_prompt_logprobs/, prompt, { topkPrompt: 266 }],
  [/stop\[0\] is 151645/, prompt, { stop: [151645] }],
  [/stop string must not be empty/, prompt, { stop: [""] }],
  [/target_prompt_logprobs\[2\] is -2/, prompt, { targets: { shape: [3, 1], data: [1, -1, -2] } }],
])("sampling refuses %s", (message, tokens, options) => {
  expect(() => sample(undefined, tokens, sampling(options))).toThrow(
    expect.objectContaining({ name: "ModelError", message: expect.stringMatching(message) }),
  );
});
