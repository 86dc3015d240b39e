// Wall time of trainRl with and without stepsAhead, when a step's rollouts and its training take equally long. Also
// how many steps the task of examples/rl.ts takes to learn from stale episodes.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type Middleware, ModelInput, ServiceClient } from "tinkex";
import { startLocalServer } from "tinkex/local";
import { type Episode, type RlParams, trainRl } from "tinkex/train";
import { header, median, row } from "./support.js";

const [STEPS, STAGE_MS, EPISODES, SEEDS] = [24, 500, 8, 7];

/** Plays a trainer that takes STAGE_MS for each step, one step at a time. The results of later calls wait for it. */
function slowTrainer(): Middleware {
  const readyAt = new Map<string, number>();
  let busyUntil = 0;
  const idIn = (body: Uint8Array | undefined): string => JSON.parse(Buffer.from(body ?? []).toString()).request_id;
  return (next) => async (call) => {
    if (call.operation === "retrieveFuture") {
      await setTimeout(Math.max(0, (readyAt.get(idIn(call.body)) ?? 0) - performance.now()));
    }
    if (call.operation === "forwardBackward") busyUntil = Math.max(busyUntil, performance.now()) + STAGE_MS;
    const reply = await next(call);
    if (/^(forwardBackward|optimStep|saveWeights)/.test(call.operation)) readyAt.set(idIn(reply.body), busyUntil);
    return reply;
  };
}

/** The time of an episode, by its seed. The heavy tail is a Pareto distribution with shape 1.5, cut at 8 stages. */
const ROLLOUT_MS = {
  equal: (): number => STAGE_MS,
  "heavy-tailed": (seed: number): number =>
    Math.min(8 * STAGE_MS, (0.15 * STAGE_MS) / (1 - seed / 2 ** 31) ** (1 / 1.5)),
};

type Task<Problem, E extends Episode> = Omit<RlParams<Problem, E>, "service" | "directory" | "base_model">;

/** Trains on a server of its own, and gives the seconds that it took. */
async function train<Problem, E extends Episode>(
  task: Task<Problem, E>,
  middleware: Middleware[] = [],
): Promise<number> {
  await using server = await startLocalServer();
  const { baseUrl, apiKey } = server;
  await using service = new ServiceClient({ baseUrl, apiKey, middleware, logger: { warn() {} } });
  const directory = await mkdtemp(join(tmpdir(), "tinkex-bench-"));
  const start = performance.now();
  const params = { service, directory, base_model: "tinkex/tiny", batchSize: 1, groupSize: EPISODES, ...task };
  await trainRl(params).finally(() => rm(directory, { recursive: true }));
  return (performance.now() - start) / 1000;
}

const secondsOf = (stepsAhead: number, rolloutMs: (seed: number) => number): Promise<number> =>
  train(
    {
      ...{ lora: { rank: 1 }, problems: [1], steps: STEPS, stepsAhead },
      async rollout(problem, { sampler, seed }) {
        const prompt = ModelInput.fromTokens([problem]);
        const sample = sampler.sample({ prompt, sampling_params: { max_tokens: 1, seed } });
        const [{ sequences }] = await Promise.all([sample, setTimeout(rolloutMs(seed))]);
        return { turns: sequences.map((sequence) => ({ prompt, sequence })) };
      },
      reward: ({ turns }) => turns[0]?.sequence.tokens[0] ?? 0,
    },
    [slowTrainer()],
  );

/** The first step whose mean reward is at least 0.8. */
async function stepsToLearn(stepsAhead: number, seed: number): Promise<number> {
  let learnedAt = Infinity;
  await train({
    ...{ problems: ["PIN?", "Year?", "Zip?", "Age?"], steps: 30, learning_rate: 1e-2, stepsAhead, seed },
    schedule: "constant",
    async rollout(content, { chat }) {
      const { message } = await chat.complete({
        messages: [{ role: "user", content }],
        sampling_params: { max_tokens: 8 },
      });
      return { turns: chat.turns, answer: message.content };
    },
    reward: ({ answer }) => answer.replace(/\D/g, "").length / (answer.length || 1),
    onProgress(event) {
      if (event.type === "step" && Number(event.metrics.reward) >= 0.8) learnedAt = Math.min(learnedAt, event.step);
    },
  });
  return learnedAt;
}

header("`stepsAhead`", "Equal rollout times", "Heavy-tailed rollout times", "Steps to learn");
const baselines: number[] = [];
for (const stepsAhead of [0, 1, 2, 4]) {
  const times: string[] = [];
  for (const [i, rolloutMs] of Object.values(ROLLOUT_MS).entries()) {
    const seconds = await secondsOf(stepsAhead, rolloutMs);
    baselines[i] ??= seconds;
    times.push(`${seconds.toFixed(1)} s (${(baselines[i] / seconds).toFixed(1)}×)`);
  }
  const steps: number[] = [];
  for (let seed = 0; seed < SEEDS; seed++) steps.push(await stepsToLearn(stepsAhead, seed));
  row(String(stepsAhead), ...times, `${median(steps)} (${Math.min(...steps)}–${Math.max(...steps)})`);
}
