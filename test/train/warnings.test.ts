import { ModelInput } from "tinkex";
import { trainRl } from "tinkex/train";
import { expect, test } from "vitest";
import { deferred } from "../support/clients.js";
import { virtualClock } from "../support/clock.js";
import { abortingAt, sampling, trainingSetup } from "./support.js";

const task = {
  problems: [1, 2],
  groupSize: 4,
  steps: 2,
  rollout: sampling(),
  reward: ({ turns }) => turns[0].sequence.logprobs[0],
};

async function warningsOf(change) {
  const log = [];
  const setup = await trainingSetup({ logger: { warn: (line) => log.push(line) } });
  const { warnings } = await trainRl({ ...setup.params, ...task, ...change });
  expect(setup.of("warning").map(({ code, message }) => ({ code, message }))).toEqual(warnings);
  expect(log).toEqual(warnings.map(({ message }) => message));
  return warnings.map(({ code, message }) => `${code}: ${message}`);
}

let calls = 0;
const ALL_EMPTY = "no_update: 2 of the run's 2 steps made no update.";

test.each([
  ["a sound run", {}, []],
  ["equal rewards", { reward: () => 1 }, [/^no_update: Step 1 made no update.*equal rewards, such as 1/, ALL_EMPTY]],
  ["rewards that differ by rounding", { reward: () => (calls++ % 2 ? 0.1 + 0.2 : 0.3) }, [/equal rewards/, ALL_EMPTY]],
  [
    "rewards that differ by float32 rounding",
    { reward: () => (calls++ % 2 ? Math.fround(0.3) : 0.3) },
    [/equal rewards/, ALL_EMPTY],
  ],
  ["a learning rate of 0", { learning_rate: 0 }, [/^no_update: The learning rate is 0/]],
  ["one seed for a group", { rollout: sampling({ seed: 7 }) }, [/^no_update: .*same seed/, ALL_EMPTY]],
  ["a group of one", { groupSize: 1, kl: { coefficient: 1 }, steps: 1 }, [/^no_update: .*groupSize is 1/]],
  ["greedy sampling", { rollout: sampling({ temperature: 0 }), steps: 1 }, [/temperature 0/, /sampling is greedy/]],
  ["a temperature", { rollout: sampling({ temperature: 0.7 }) }, [/^biased_sampling: .*temperature 0.7\./]],
  ["top-k and top-p", { rollout: sampling({ top_k: 50, top_p: 0.9 }) }, [/^biased_sampling: .*top_k 50 and top_p 0.9/]],
  ["alternatives as turns", { rollout: sampling({}, 3) }, [/^alternative_turns: /]],
  ["episodes that are all skipped", { maxLength: 1, overlong: "skip", steps: 1 }, [/^no_update: .*over maxLength/]],
])("the warnings of %s", async (_, change, expected) => {
  expect(await warningsOf(change)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});

test("settings of samples that are not trained on are not warned about", async () => {
  const rollout = async (problem, context) => {
    await context.sampler.sample({
      prompt: ModelInput.fromTokens([9, 9]),
      sampling_params: { max_tokens: 1, temperature: 0 },
    });
    const { turns } = await sampling(context.evaluating ? { temperature: 0 } : {}, 2)(problem, context);
    return { turns: turns.slice(1) };
  };
  expect(await warningsOf({ rollout, evalProblems: [3] })).toEqual([]);
});

test("many failed episodes are warned about, in steps and in evaluations", async () => {
  const rollout = (problem, context) => (problem === 1 ? task.rollout(problem, context) : JSON.parse("{"));
  expect(await warningsOf({ rollout, evalProblems: [1, 2, 3, 4] })).toEqual([
    expect.stringMatching(/^failed_episodes: 3 of the 4 episodes of the evaluation failed.*too high.*JSON/),
    expect.stringMatching(/^failed_episodes: 4 of the 8 episodes of step 1 failed/),
  ]);
});

test("a resumed run still has the warnings from before", async () => {
  const { params } = await trainingSetup();
  const flat = { ...params, ...task, steps: 9, reward: () => 0 };
  await expect(trainRl(...abortingAt(1, flat))).rejects.toThrow("enough");
  const { warnings } = await trainRl({ ...flat, reward: task.reward });
  expect(warnings).toMatchObject([{ code: "no_update", message: expect.stringContaining("Step 1") }]);
});

test("an episode that takes minutes is warned about", async () => {
  const time = virtualClock();
  const setup = await trainingSetup();
  const [stuck, release] = [deferred(), deferred()];
  const rollout = async () => {
    stuck.resolve();
    await release;
    return { turns: [] };
  };
  const run = trainRl({ ...setup.params, ...task, steps: 1, rollout, reward: () => 0 });
  await stuck;
  await time.advance(299_000);
  expect(setup.of("warning")).toEqual([]);
  await time.advance(2000);
  expect(setup.of("warning")).toMatchObject([
    { code: "slow_episode", message: expect.stringMatching(/^An episode of step 1/) },
  ]);
  release.resolve();
  await run;
});
