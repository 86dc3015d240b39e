// Teaches a real pretrained model to turn café orders into JSON, on this computer's CPU. It needs uv.
//   npx tsx examples/real-model.ts
import { join } from "node:path";
import { type SamplingClient, ServiceClient } from "tinkex";
import { createChat } from "tinkex/chat";
import { startLocalServer } from "tinkex/local";
import { trainSupervised } from "tinkex/train";

const DIRECTORY = process.argv[2] ?? "runs/orders";
const COUNTS = ["one", "two", "three", "four"];
const SIZES = ["small", "medium", "large"];
const DRINKS = ["latte", "mocha", "espresso", "cappuccino", "tea"];
const PHRASES = ["Could I get ORDER?", "We'd like ORDER, please.", "Just ORDER to go."];

const orders = DRINKS.flatMap((drink) =>
  SIZES.flatMap((size) => COUNTS.map((word, i) => ({ drink, size, word, count: i + 1 }))),
).map(({ drink, size, word, count }, i) => ({
  prompt: String(PHRASES[i % PHRASES.length]).replace("ORDER", `${word} ${size} ${drink}${count > 1 ? "s" : ""}`),
  completion: JSON.stringify({ drink, size, count }),
}));
// Neither the drink, the number nor the wording of this one is in the data.
const QUESTION = "Hi! Five large americanos for the office.";

async function ask(sampler: SamplingClient): Promise<string> {
  const chat = await createChat(sampler);
  const sampling_params = { max_tokens: 32, temperature: 0 };
  const { message } = await chat.complete({ messages: [{ role: "user", content: QUESTION }], sampling_params });
  return message.content;
}

await using server = await startLocalServer({
  model: "HuggingFaceTB/SmolLM2-135M-Instruct",
  directory: join(DIRECTORY, "server"),
  maxRank: 8,
  maxModels: 1,
  onProgress: ({ stage, message }) => stage !== "download" && console.error(message),
});
await using service = new ServiceClient({ baseUrl: server.baseUrl, apiKey: server.apiKey });
const base_model = server.model;

console.log(`Order:  ${QUESTION}`);
console.log(`Before: ${await ask(await service.createSamplingClient({ base_model }))}`);
const { samplerPath } = await trainSupervised({
  ...{ service, base_model, directory: DIRECTORY, data: orders },
  ...{ lora: { rank: 8 }, learning_rate: 1e-3, batchSize: 4, steps: 30 },
  onProgress: (event) =>
    event.type === "step" && console.error(`step ${event.step}  loss ${event.metrics.loss.toFixed(3)}`),
});
console.log(`After:  ${await ask(await service.createSamplingClient({ model_path: samplerPath }))}`);
