// Rewards a model for answering in digits. Nobody shows it an answer: it learns from its own attempts.
//   npx tsx examples/rl.ts
import { trainRl } from "tinkex/train";
import { runExample } from "./setup.js";

await runExample((common, { signal }) =>
  trainRl(
    {
      ...common,
      problems: ["PIN?", "Year?", "Zip?", "Age?"],
      batchSize: 1,
      groupSize: 8,
      steps: 10,
      schedule: "constant",
      async rollout(question, { sampler, renderer, seed }) {
        const prompt = renderer.prompt([{ role: "user", content: question }]);
        const sampling_params = { max_tokens: 8, stop: renderer.stop, seed };
        const [sequence] = (await sampler.sample({ prompt, sampling_params })).sequences;
        if (!sequence) throw new Error("The sample is empty.");
        return { turns: [{ prompt, sequence }], answer: renderer.parse(sequence.tokens).message.content };
      },
      reward: ({ answer }) => answer.replace(/\D/g, "").length / (answer.length || 1),
    },
    { signal },
  ),
);
