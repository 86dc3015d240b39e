import { checkGradients, loadTokenizer, ModelInput } from "tinkex";
import { createRenderer } from "tinkex/chat";
import {
  batchOrder,
  dpoLoss,
  episodeKl,
  groupAdvantages,
  learningRateAt,
  limitLength,
  meanNll,
  measureDataset,
  policyGradientDatums,
  preferencePair,
  referenceLogprobs,
  supervisedDatum,
} from "tinkex/train";
import { expect, test } from "vitest";
import { failure, thrown } from "../support/clients.js";
import { turn } from "./support.js";

const tokenizer = await loadTokenizer("tinkex/tiny");
const renderer = createRenderer("qwen3_instruct", tokenizer);
const example = (tokens, weights) => ({ model_input: ModelInput.fromTokens(tokens), weights });
const image = ModelInput.fromImage({ data: "AAAA", format: "png", expected_tokens: 2 });
const span = (part, sequence_id, offset, length) => ({ type: `${part}_tokens`, sequence_id, offset, length });
const say = (role, content) => ({ role, content });

test("an example is shifted, and an image's positions are padded", () => {
  expect(supervisedDatum(example([5, 6, 7], [0, 0, 2]))).toEqual({
    model_input: ModelInput.fromTokens([5, 6]),
    loss_fn_inputs: { target_tokens: [6, 7], weights: [0, 2] },
  });
  const start = ModelInput.concat(ModelInput.fromTokens([5]), image);
  const model_input = ModelInput.concat(start, ModelInput.fromTokens([7]));
  expect(supervisedDatum({ model_input, weights: [0, 0, 0, 1] })).toEqual({
    model_input: start,
    loss_fn_inputs: { target_tokens: [0, 0, 7], weights: [0, 0, 1] },
  });
});

test.each([
  [example([1, 2], [1]), "2 tokens and 1 weights"],
  [example([1], [1]), "at least two tokens"],
  [example([1, 2], [1, 0]), "trains nothing"],
  [example([1, 2], [0, Number.NaN]), "example.weights[1] must be "],
  [{ model_input: image, weights: [0, 1] }, "falls on an image"],
  [{ model_input: image, weights: [0, 0] }, "end in text"],
])("a bad example is refused: %#", (given, message) => {
  expect(thrown(() => supervisedDatum(given)).message).toContain(message);
});

test("meanNll weighs each target, and ignores those of weight 0", () => {
  const data = [example([1, 2, 3], [0, 0, 1]), example([1, 2], [0, 3])].map(supervisedDatum);
  const result = { loss_fn_outputs: [[-Infinity, -2], [-4]].map((values) => ({ logprobs: { data: values } })) };
  expect(meanNll(result, data)).toBe(3.5);
  expect(thrown(() => meanNll(result, data.toReversed())).message).toContain("2 logprobs for a datum of 1");
});

test("turns that extend one another share a datum, even with another between them", () => {
  const turns = [turn([1, 2], [3, 4], "a"), turn([9], [8], null), turn([1, 2, 3, 4, 5], [6], "c")];
  const datums = policyGradientDatums({ turns }, { advantage: [[1, 2], [3], [4]] });
  expect(datums).toEqual([
    {
      model_input: ModelInput.fromTokens([1, 2, 3, 4, 5]),
      loss_fn_inputs: {
        target_tokens: [2, 3, 4, 5, 6],
        logprobs: [0, -0.03, -0.04, 0, -0.06],
        advantages: [0, 1, 2, 0, 4],
      },
      model_input_spans: [span("prompt", "a", 0, 2), span("sampled", "a", 0, 2), span("prompt", "c", 4, 1)],
      loss_fn_input_spans: [
        span("prompt", "a", 1, 1),
        span("sampled", "a", 0, 2),
        span("prompt", "c", 4, 1),
        span("sampled", "c", 0, 1),
      ],
    },
    {
      model_input: ModelInput.fromTokens([9]),
      loss_fn_inputs: { target_tokens: [8], logprobs: [-0.08], advantages: [3] },
    },
  ]);
  expect(policyGradientDatums({ turns }, { advantage: 1, provenance: false })[0]).not.toHaveProperty(
    "model_input_spans",
  );
  expect(policyGradientDatums({ turns: [turns[0], turn([1, 2, 3, 7], [6])] }, { advantage: 1 })).toHaveLength(2);

  const [cut] = limitLength(datums, { maxLength: 2, overlong: "truncate" }).datums;
  expect(cut.loss_fn_inputs).toEqual({ target_tokens: [2, 3], logprobs: [0, -0.03], advantages: [0, 1] });
  expect(cut.model_input_spans).toEqual([span("prompt", "a", 0, 2)]);
  expect(cut.loss_fn_input_spans).toEqual([span("prompt", "a", 1, 1), span("sampled", "a", 0, 1)]);
});

test.each([
  [{ ...turn([1], [2]), sequence: { tokens: [2], logprobs: null } }, 1, "turns[0].sequence.logprobs must be "],
  [{ ...turn([1], [2]), sequence: { tokens: [2], logprobs: [] } }, 1, "1 tokens and 0 logprobs"],
  [turn([], [2]), 1, "prompt is empty"],
  [turn([1], [2]), Number.NaN, "advantage must be "],
  [turn([1], [2]), [[1, 2]], "advantage[0] needs one number"],
])("a bad episode is refused: %#", (given, advantage, message) => {
  expect(thrown(() => policyGradientDatums({ turns: [given] }, { advantage })).message).toContain(message);
});

test("advantages are centred, and exactly 0 for equal rewards", () => {
  expect(groupAdvantages([1, 0, 5])).toEqual([-1, -2, 3]);
  expect(groupAdvantages([0.1, 0.1, 0.1])).toEqual([0, 0, 0]);
  expect(thrown(() => groupAdvantages([1, Number.NaN])).message).toContain("rewards[1] must be ");
});

test("a reference's logprobs line up with targets and with sampled tokens", async () => {
  const computeLogprobs = async ({ prompt }) => ModelInput.toTokens(prompt).map((token, i) => (i ? -token : null));
  const data = [supervisedDatum(example([5, 6, 7], [0, 0, 1]))];
  expect(await referenceLogprobs({ computeLogprobs }, data)).toEqual([[-6, -7]]);
  const turns = [turn([1], [100]), turn([1], []), turn([1, 100, 2], [200, 300])];
  expect(await episodeKl({ computeLogprobs }, { turns })).toEqual([[99], [], [198, 297]]);
  const holed = { computeLogprobs: async () => [null, null, null] };
  expect((await failure(referenceLogprobs(holed, data))).message).toContain("null as the logprob of token 2");
  expect((await failure(episodeKl(holed, { turns: [turn([1, 2], [3])] }))).message).toContain("token 2");
});

test("an overlong example is refused, left out or cut, and always reported", () => {
  const datums = [example([1, 2, 3, 4], [0, 1, 1, 1]), example([1, 2, 3, 4], [0, 0, 0, 1])].map(supervisedDatum);
  expect(limitLength(datums, { maxLength: 3 })).toEqual({ datums, wasOverlong: false });
  expect(thrown(() => limitLength(datums, { maxLength: 2 })).message).toContain("3 tokens, and the limit is 2");
  expect(limitLength(datums, { maxLength: 2, overlong: "skip" })).toEqual({ datums: [], wasOverlong: true });
  expect(limitLength(datums, { maxLength: 2, overlong: "truncate" })).toEqual({
    datums: [supervisedDatum(example([1, 2, 3], [0, 1, 1]))],
    wasOverlong: true,
  });
});

test("a preference pair trains its replies, and not the assistant's turns in its prompt", () => {
  const messages = [say("user", "a"), say("assistant", "old"), say("user", "b")];
  const pair = preferencePair(renderer, {
    messages,
    chosen: [say("assistant", "yes")],
    rejected: [say("assistant", "no")],
  });
  const trained = ([{ loss_fn_inputs: inputs }]) =>
    tokenizer.decode(inputs.target_tokens.filter((_, i) => inputs.weights[i]));
  expect([trained(pair.chosen), trained(pair.rejected)]).toEqual(["yes<|im_end|>", "no<|im_end|>"]);
});

test("the DPO loss has the right value and gradients, and survives a huge margin", async () => {
  const one = supervisedDatum(example([1, 2, 3], [0, 0, 1]));
  const pairs = [
    { chosen: [one, one], rejected: [one] },
    { chosen: [one], rejected: [one] },
  ];
  const loss = dpoLoss({ pairs, reference: Array(5).fill([-1, -2]), beta: 0.5 });
  const logprobs = [-1, -1, -4, -3, -1].map((last) => [-7, last]);
  expect(loss(logprobs).metrics).toEqual({ margin: 0.5, accuracy: 0.5 });
  expect(loss(logprobs).loss).toBeCloseTo((Math.log(1 + Math.exp(-2)) + Math.log(1 + Math.E)) / 2, 12);
  await checkGradients(loss, logprobs);
  const extreme = loss([-2, -2, -10002, -10002, -2].map((last) => [0, last]));
  expect(extreme.loss).toBe(2500);
  expect(extreme.gradients.flat().every(Number.isFinite)).toBe(true);
});

test("schedules warm up and then decay", () => {
  const rates = (more) => [1, 2, 3, 4].map((step) => learningRateAt(step, { learning_rate: 8, steps: 4, ...more }));
  expect(rates({})).toEqual([8, 6, 4, 2]);
  expect(rates({ warmupSteps: 2 })).toEqual([4, 8, 8, 4]);
  expect(rates({ schedule: "constant" })).toEqual([8, 8, 8, 8]);
  expect(rates({ schedule: "cosine" })[1]).toBeCloseTo(4 + Math.sqrt(8));
  expect(thrown(() => learningRateAt(0, { learning_rate: 1, steps: 4 })).message).toContain("step must be ");
});

test("each epoch has every row once, in an order that depends on the seed and the step alone", () => {
  const epoch = (order, first) => [0, 1, 2].map((i) => order(first + i));
  const order = batchOrder({ length: 8, batchSize: 3 });
  const [second, first] = [epoch(order, 4), epoch(order, 1)];
  // Runs on disk depend on this order.
  expect(first.join(" ")).toMatchInlineSnapshot(`"2,5,1 4,6,7 3,0"`);
  expect(second.flat().sort()).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  expect(second).not.toEqual(first);
  expect(epoch(batchOrder({ length: 8, batchSize: 3, seed: 1 }), 1)).not.toEqual(first);
  expect(batchOrder({ length: 8, batchSize: 3, shuffle: false })(6)).toEqual([6, 7]);
});

test("a dataset is measured without a server", async () => {
  // ChatML adds 19 tokens to a prompt and 1 to its reply, and the last token is only a target.
  const data = ["b", "b".repeat(10)].map((completion) => ({ prompt: "a", completion }));
  const measure = (more) => measureDataset({ data, renderer, ...more });
  expect(await measure()).toEqual({ rows: 2, tokens: 51, trainedTokens: 13, overlongRows: 0, longest: 30 });
  expect(await measure({ maxLength: 25, overlong: "skip" })).toMatchObject({ rows: 1, tokens: 21, overlongRows: 1 });
  expect(await measure({ maxLength: 25, overlong: "truncate" })).toMatchObject({
    rows: 2,
    tokens: 46,
    overlongRows: 1,
  });
  expect((await failure(measure({ maxLength: 25 }))).message).toMatch(/^row 2: The example has 30 tokens/);
});
