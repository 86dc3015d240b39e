import { expect, test } from "vitest";
import { sample, Trainer } from "../../src/local/model/index.js";
import { adam, bytes, config, example, pair, sampling, sum, train } from "../local/model/support.js";

const capitals = Object.entries({
  Australia: "Canberra",
  Austria: "Vienna",
  Canada: "Ottawa",
  Cuba: "Havana",
  Egypt: "Cairo",
  France: "Paris",
  Italy: "Rome",
  Japan: "Tokyo",
  Kenya: "Nairobi",
  Norway: "Oslo",
  Peru: "Lima",
  Spain: "Madrid",
});

const plain = ([country, city]) => [bytes(`Q: capital of ${country}?\nA:`), [...bytes(` ${city}`), 256]];
const chat = ([country, city]) => [
  [257, ...bytes(`user\nCapital of ${country}?`), 258, 10, 257, ...bytes("assistant\n")],
  [...bytes(city), 258],
];

test.each([
  ["plain", 4, 40, plain],
  ["ChatML", 32, 25, chat],
])("a dozen %s pairs are recalled at rank %d after %d steps", (_, rank, steps, format) => {
  const pairs = capitals.map(format);
  const examples = pairs.map(([prompt, answer]) => pair(prompt, answer));
  const adapter = train(new Trainer(config({ rank })), examples, steps).adapter();
  const greedy = sampling({ temperature: 0, maxTokens: 16 });
  const answers = pairs.map(([prompt]) => sample(adapter, prompt, greedy).sequences[0].tokens);
  expect(answers).toEqual(pairs.map(([, answer]) => answer));
});

test("policy gradient teaches it to write lowercase letters", () => {
  const trainer = new Trainer(config({ rank: 8 }));
  const means = Array.from({ length: 15 }, (_, seed) => {
    const { sequences } = sample(trainer.adapter(), [257], sampling({ numSamples: 16, stop: [], seed }));
    const rewards = sequences.map(({ tokens }) => tokens.filter((token) => token >= 97 && token <= 122).length / 8);
    const mean = sum(rewards) / rewards.length;
    const examples = sequences.map(({ tokens, logprobs }, i) =>
      example([257, ...tokens], { logprobs, advantages: tokens.map(() => rewards[i] - mean) }),
    );
    trainer.run(examples, "importance_sampling", {}, true);
    trainer.step(adam());
    return mean;
  });
  expect(means[0]).toBeLessThan(0.2);
  expect(means.at(-1)).toBeGreaterThan(0.5);
});
