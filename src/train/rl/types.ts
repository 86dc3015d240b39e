import type { Chat, Renderer } from "../../chat/index.js";
import type { SamplingClient } from "../../index.js";
import type { Episode } from "../datums/episode.js";
import type { Metrics } from "../loop/types.js";

/** What a reward has to work with. */
export interface RewardContext {
  /** Aborts when the run or the step stops. In a rollout it also aborts at `rolloutTimeoutMs`. */
  signal: AbortSignal;
  /** The step that the episode is for, or in an evaluation the number of steps done. */
  step: number;
  /** Whether the problem is a held-out one. */
  evaluating: boolean;
}

/** What a rollout has to work with. */
export interface RolloutContext extends RewardContext {
  /** The policy, with the run's renderer. Its calls count against the budget, and end with the episode. */
  sampler: SamplingClient;
  /** A chat on that sampler, which uses the episode's seed and records its turns. */
  readonly chat: Chat;
  /** For the run's `chat` settings. */
  readonly renderer: Renderer;
  /** A number for `sampling_params.seed` that is this episode's own, and the same in a resumed run. */
  seed: number;
}

/** A reward, perhaps with figures of your own, whose means are logged as `reward/NAME`. */
export type Reward = number | { reward: number; metrics?: Metrics | undefined };

/** How episodes are played and scored. */
export interface Environment<Problem, E extends Episode> {
  /** Makes one attempt at a problem. If it throws, only its episode fails. */
  rollout: (problem: Problem, context: RolloutContext) => Promise<E>;
  /** Higher is better. If it throws or gives no finite number, the episode fails. */
  reward?: ((episode: E, problem: Problem, context: RewardContext) => Reward | Promise<Reward>) | undefined;
  /** One score for each episode of a problem that has not failed, which is added to `reward`. For judges that compare. */
  groupReward?:
    | ((episodes: E[], problem: Problem, context: RewardContext) => readonly number[] | Promise<readonly number[]>)
    | undefined;
  /** The reward of an episode whose rollout throws or times out after it has sampled. Without it, it is left out. */
  failureReward?: number | undefined;
  /** The most episodes at once. Defaults to all of them. */
  concurrency?: number | undefined;
  /** The time allowed for one rollout. Each wait for a sample counts for a twentieth of it at most. */
  rolloutTimeoutMs?: number | undefined;
  /** The reward from which an episode of an evaluation passes. Defaults to 1. */
  passThreshold?: number | undefined;
}
