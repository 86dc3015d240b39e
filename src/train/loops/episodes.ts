import type { Renderer } from "../../chat/index.js";
import { type SamplingClient, TinkerError } from "../../index.js";
import { messageOf } from "../../runtime/errors.js";
import { assertValid } from "../../runtime/schema.js";
import { seededBytes } from "../batches.js";
import { mean } from "../check.js";
import { type Episode, threadsOf } from "../datums/episode.js";
import { episodeKl } from "../datums/reference.js";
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

export interface Round {
  /** For each problem, the episodes that did not fail. */
  groups: Outcome[][];
  errors: unknown[];
  metrics: Record<string, number>;
}

type Play<Problem> = (problems: readonly Problem[], size: number, step: number, evaluating: boolean) => Promise<Round>;

/** Returns the function that plays `size` episodes of each problem with the current weights. */
export async function player<Problem, E extends Episode>(
  run: Run,
  { rollout, reward }: Environment<Problem, E>,
  reference: SamplingClient | undefined,
): Promise<Play<Problem>> {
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
    // Checked here, a malformed episode is lost alone.
    threadsOf(episode);
    const score = reward ? await reward(episode, problem) : 0;
    assertValid({ type: ["number"] }, score, "The reward");
    return { episode, reward: score, kl: teacher && (await episodeKl(teacher, episode)) };
  }

  return async (problems, size, step, evaluating) => {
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
    const all = problems.map(async (problem, i) =>
      (await Promise.all(Array.from({ length: size }, (_, member) => play(problem, i, member)))).flat(),
    );
    const groups = await untilAborted(Promise.all(all), signal);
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

/** A rollout that ignores the signal must not hold up the save. */
function untilAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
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
