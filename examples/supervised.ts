// Teaches a model a way of answering, and follows the loss on rows that it never sees.
//   npx tsx examples/supervised.ts
import { createRenderer, formatForModel } from "tinkex/chat";
import { trainSupervised } from "tinkex/train";
import { runExample } from "./setup.js";

const rows = ["Oslo", "Lima", "Rome", "Bern", "Doha", "Riga", "Baku", "Apia", "Suva", "Kyiv"].map((city) => ({
  prompt: `To ${city}!`,
  completion: "Aye, captain.",
}));

await runExample(async (common, { signal }) => {
  const { samplerPath } = await trainSupervised(
    { ...common, data: rows.slice(2), evalData: rows.slice(0, 2), batchSize: 2, epochs: 4, evalEvery: 8 },
    { signal },
  );

  const sampler = await common.service.createSamplingClient({ model_path: samplerPath });
  const renderer = createRenderer(formatForModel(common.base_model), await sampler.getTokenizer());
  const { sequences } = await sampler.sample({
    prompt: renderer.prompt([{ role: "user", content: "To Cork!" }]),
    sampling_params: { max_tokens: 32, temperature: 0, stop: renderer.stop },
  });
  console.log(`To Cork! ${renderer.parse(sequences[0]?.tokens ?? []).message.content}`);
});
