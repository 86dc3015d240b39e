// A recipe of your own on trainLoop: on-policy distillation in which each question has its own teacher.
//   npx tsx examples/teachers.ts
import { join } from "node:path";
import { createChat } from "tinkex/chat";
import { episodeKl, policyGradientDatums, trainLoop, trainSupervised } from "tinkex/train";
import { runExample } from "./setup.js";

// One teacher has learned to write digits, and the other groups of digits.
const digits = (i: number): string => String(7n ** BigInt(80 + i)).slice(0, 64);
const subjects = [
  { question: "PIN?", answer: digits },
  { question: "Phone?", answer: (i: number) => digits(i).replace(/\d{4}/g, "$&-") },
];

await runExample(async ({ directory, onProgress, ...common }, { signal }) => {
  const paths: string[] = [];
  for (const [i, { question, answer }] of subjects.entries()) {
    const data = Array.from({ length: 12 }, (_, row) => ({ prompt: question, completion: answer(row) }));
    const teacher = { directory: join(directory, `teacher-${i}`), data, batchSize: 2 };
    paths.push((await trainSupervised({ ...common, ...teacher }, { signal })).samplerPath);
  }

  await trainLoop(
    {
      ...common,
      directory: join(directory, "student"),
      onProgress,
      steps: 14,
      schedule: "constant",
      settings: { teachers: paths },
      async recipe({ reference }) {
        const teachers = await Promise.all(paths.map((model_path) => reference({ model_path })));
        const tasks = teachers.flatMap((teacher, i) => Array.from({ length: 4 }, () => ({ teacher, ...subjects[i] })));
        return {
          length: tasks.length,
          async prepare(indices, { step, sampler }) {
            const chat = await createChat(await sampler());
            const episodes = await Promise.all(
              indices.map(async (i) => {
                const { teacher, question: content } = tasks[i] as (typeof tasks)[number];
                const sampling_params = { max_tokens: 24, seed: step * tasks.length + i };
                const { turn } = await chat.complete({ messages: [{ role: "user", content }], sampling_params });
                return { turns: [turn], gaps: (await episodeKl(teacher, { turns: [turn] })).flat() };
              }),
            );
            // A token is pushed up where its teacher finds it likelier than the student did, relative to the mean.
            const gaps = episodes.flatMap((episode) => episode.gaps);
            const kl = gaps.reduce((total, gap) => total + gap) / gaps.length;
            const data = episodes.flatMap((episode) =>
              policyGradientDatums(episode, { advantage: [episode.gaps.map((gap) => kl - gap)] }),
            );
            return { data, loss_fn: "importance_sampling", metrics: { kl } };
          },
        };
      },
    },
    { signal },
  );
});
