// Teaches a model a way of answering, and follows the loss on rows that it never sees.
//   npx tsx examples/supervised.ts
import { createChat } from "tinkex/chat";
import { recommendedLearningRate, trainSupervised } from "tinkex/train";
import { runExample } from "./setup.js";

const rows = ["Oslo", "Lima", "Rome", "Bern", "Doha", "Riga", "Baku", "Apia", "Suva", "Kyiv"].map((city) => ({
  prompt: `To ${city}!`,
  completion: "Aye, captain.",
}));

await runExample(async (common, { signal }) => {
  const learning_rate = recommendedLearningRate(common.base_model);
  const { samplerPath } = await trainSupervised(
    {
      ...common,
      learning_rate,
      data: rows.slice(2),
      evalData: rows.slice(0, 2),
      batchSize: 2,
      epochs: 4,
      evalEvery: 8,
    },
    { signal },
  );

  const chat = await createChat(await common.service.createSamplingClient({ model_path: samplerPath }));
  const { message } = await chat.complete({
    messages: [{ role: "user", content: "To Cork!" }],
    sampling_params: { max_tokens: 32, temperature: 0 },
  });
  console.log(`To Cork! ${message.content}`);
});
