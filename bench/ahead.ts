// Wall time of trainRl with and without stepsAhead, when a step's rollouts and its training take equally long.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type Middleware, ModelInput, ServiceClient } from "tinkex";
import { startLocalServer } from "tinkex/local";
import { trainRl } from "tinkex/train";

const [STEPS, STAGE_MS, EPISODES] = [24, 500, 8];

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

async function secondsOf(stepsAhead: number, rolloutMs: (seed: number) => number): Promise<number> {
  await using server = await startLocalServer();
  const { baseUrl, apiKey } = server;
  await using service = new ServiceClient({ baseUrl, apiKey, middleware: [slowTrainer()] });
  const directory = await mkdtemp(join(tmpdir(), "tinkex-bench-"));
  const start = performance.now();
  await trainRl({
    ...{ service, directory, base_model: "tinkex/tiny", lora: { rank: 1 } },
    ...{ problems: [1], batchSize: 1, groupSize: EPISODES, steps: STEPS, stepsAhead },
    async rollout(problem, { sampler, seed }) {
      const prompt = ModelInput.fromTokens([problem]);
      const sample = sampler.sample({ prompt, sampling_params: { max_tokens: 1, seed } });
      const [{ sequences }] = await Promise.all([sample, setTimeout(rolloutMs(seed))]);
      return { turns: sequences.map((sequence) => ({ prompt, sequence })) };
    },
    reward: ({ turns }) => turns[0]?.sequence.tokens[0] ?? 0,
  }).finally(() => rm(directory, { recursive: true }));
  return (performance.now() - start) / 1000;
}

for (const [name, rolloutMs] of Object.entries(ROLLOUT_MS)) {
  let baseline: number | undefined;
  for (const stepsAhead of [0, 1, 2, 4]) {
    const seconds = await secondsOf(stepsAhead, rolloutMs);
    baseline ??= seconds;
    console.log(
      `${name} rollouts, stepsAhead ${stepsAhead}: ${seconds.toFixed(1)} s, ${(baseline / seconds).toFixed(2)}x`,
    );
  }
}
