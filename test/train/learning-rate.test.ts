import { recommendedLearningRate } from "tinkex/train";
import { expect, test } from "vitest";

test.each([
  ["Qwen/Qwen3-8B", 7.5e-4],
  ["Qwen/Qwen3.5-9B", 4.125e-4],
  ["Qwen/Qwen3.5-9B-Base", 3.975e-4],
  ["openai/gpt-oss-120b:peft:131072", 4.35e-4],
  ["zai-org/glm-5.3-flash", 5.775e-4],
  ["thinkingmachines/Inkling-Small", 1.275e-3],
  ["thinkingmachines/Inkling-2-Mini:peft:65536:free", 5.4e-4],
  ["Qwen/Qwen3-32B", 4.7e-4],
  ["meta-llama/Llama-3.1-8B-Instruct", 2.9e-4],
  ["meta-llama/Llama-3.3-70B-Instruct", 1.7e-4],
  ["tinkex/tiny", 1e-2],
  ["someone/else", 1e-4],
])("%s starts at %d", (model, rate) => {
  expect(recommendedLearningRate(model)).toBe(rate);
});

test("a missing model is refused", () => {
  expect(() => recommendedLearningRate(undefined)).toThrow("model is missing");
});
