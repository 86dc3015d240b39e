/** The params of the run in fixtures/run-v2. */
export const STORED_RUN = {
  ...{ base_model: "tinkex/tiny", lora: { rank: 1 }, learning_rate: 1e-2, steps: 4, batchSize: 1, groupSize: 2 },
  ...{ problems: ["a", "b"], evalProblems: ["c"], saveEvery: 2, keepBest: { metric: "reward", mode: "max" } },
  async rollout(content, { chat }) {
    const sampling_params = { max_tokens: 2, temperature: 0.9 };
    await chat.complete({ messages: [{ role: "user", content }], sampling_params });
    return { turns: chat.turns };
  },
  reward: ({ turns }) => turns[0].sequence.logprobs[0],
};
