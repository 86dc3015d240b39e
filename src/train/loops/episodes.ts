import type { Renderer } from "../../chat/index.js";
import { type SamplingClient, TinkerError } from "../../index.js";
import { abortable } from "../../runtime/async/abort.js";
import { messageOf } from "../../runtime/errors.js";
import { assertValid } from "../../runtime/schema.js";
import { seededBytes } from "../batches.js";
import type { Episode } from "../datums/episode.js";
import { limitLength } from "../datums/length.js";
import { policyGradientDatums } from "../datums/policy.js";
import { episodeKl } from "../datums/reference.js";
import { mean } from "../sums.js";
import { metered } from "./budget.js";
import type { Run } from "./run.js";

/** What a rollout has to work with. */
export interface RolloutContext {
  /** The policy with every earlier step applied. Its calls count against `tokenBudget`, and end if the run stops. */
  sampler: SamplingClient;
  /** For the run's `chat` settings. */
  readonly renderer: Renderer;
  /** Aborts when the run stops. */
  signal: AbortSignal;
  /** A number for `sampling_params.seed` that is this episode's own, and the same in a resumed run. */
  seed: number;
  /** The step that the episode is for, or in an evaluation the number of steps done. */
  step: number;
  /** Whether the problem is a held-out one. */
  evaluating: boolean;
}

/** How episodes are played and judged. */
export interface Environment<Problem, E extends Episode> {
  /** Makes one attempt at a problem. All of a step's run at once. If one throws, only its episode is lost. */
  rollout: (problem: Problem, context: RolloutContext) => Promise<E>;
  /** Higher is better. If it throws or gives no finite number, the episode is lost. Needed unless `kl` is given. */
  reward?: ((episode: E, problem: Problem) => number | Promise<number>) | undefined;
}

export interface Outcome {
  episode: Episode;
  reward: number;
  kl: number[][] | undefined;
}

interface Round {
  /** For each problem, the episodes that did not fail. */
  groups: Outcome[][];
  errors: unknown[];
  metrics: Record<string, number>;
}

interface Request<Problem> {
  problems: readonly Problem[];
  /** The episodes of each. */
  size: number;
  step: number;
  evaluating: boolean;
  /** Played one at a time, for as long as every episode has failed. */
  standIns?: () => readonly Problem[];
}

/** Returns the function that plays a round with the current weights. */
export async function player<Problem, E extends Episode>(
  run: Run,
  { rollout, reward }: Environment<Problem, E>,
  reference: SamplingClient | undefined,
): Promise<(request: Request<Problem>) => Promise<Round>> {
  const { signal, budget } = run;
  const teacher = reference && metered(reference, budget, signal);
  // A rollout that builds its own prompts needs no chat format, so only one that asks hears of the failure.
  const [rendering] = await Promise.allSettled([run.renderer()]);

  async function attempt(problem: Problem, given: Omit<RolloutContext, "renderer">): Promise<Outcome> {
    const episode = await rollout(problem, {
      ...given,
      get renderer() {
        if (rendering.status === "rejected") throw rendering.reason;
        return rendering.value;
      },
    });
    signal.throwIfAborted();
    // Checked here, an episode that is malformed or too long is lost alone.
    const { maxLength, overlong } = run.params;
    const datums = policyGradientDatums(episode, { advantage: 1, provenance: false });
    if (!given.evaluating) limitLength(datums, { maxLength, overlong });
    const score = reward ? await reward(episode, problem) : 0;
    assertValid({ type: ["number"] }, score, "The reward");
    return { episode, reward: score, kl: teacher && (await episodeKl(teacher, episode)) };
  }

  return async ({ problems, size, step, evaluating, standIns = () => [] }) => {
    const sampler = metered(await run.training.saveWeightsAndGetSamplingClient(), budget, signal);
    signal.throwIfAborted();
    const errors: unknown[] = [];
    const play = async (problem: Problem, i: number, member: number): Promise<Outcome[]> => {
      // Held-out problems get the same seeds every time, so that evaluations differ by the weights alone.
      const seed = seededBytes([run.params.seed, evaluating ? "eval" : step, i, member], 4).readUInt32BE() >>> 1;
      try {
        return [await attempt(problem, { sampler, signal, seed, step, evaluating })];
      } catch (error) {
        errors.push(error);
        if (!signal.aborted && !budget.refusal) run.emit(step, { type: "episode_failed", error, problem });
        return [];
      }
    };
    const group = async (problem: Problem, i: number): Promise<Outcome[]> => {
      signal.throwIfAborted();
      return (await Promise.all(Array.from({ length: size }, (_, member) => play(problem, i, member)))).flat();
    };
    // A rollout that ignores the signal must not hold up the save.
    const groups = await abortable(Promise.all(problems.map(group)), signal);
    const allFailed = (): boolean => groups.every(({ length }) => length === 0) && !budget.refusal;
    for (const problem of allFailed() ? standIns() : []) {
      if (allFailed()) groups.push(await abortable(group(problem, groups.length), signal));
    }
    // Episodes that the budget cut short must not be trained on as if they were all there is.
    if (budget.refusal) throw budget.refusal;
    await budget.save();
    const outcomes = groups.flat();
    const metrics = {
      ...(reward && outcomes.length > 0 && { reward: mean(outcomes.map((outcome) => outcome.reward)) }),
      ...(teacher && outcomes.length > 0 && { kl: mean(outcomes.flatMap(({ kl = [] }) => kl.flat())) }),
      episodes: outcomes.length,
      failed_episodes: errors.length,
    };
    return { groups, errors, metrics };
  };
}

export const everyEpisodeFailed = (step: number, [cause]: unknown[]): TinkerError =>
  new TinkerError(
    `Every episode of step ${step} failed, so the run has stopped. The first cause: ${messageOf(cause)}`,
    {
      code: "request_failed",
      category: cause instanceof TinkerError ? cause.category : "user",
      cause,
    },
  );
