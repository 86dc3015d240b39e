import { setMaxListeners } from "node:events";
import type { Renderer } from "../../chat/index.js";
import { type SamplingClient, TinkerError } from "../../index.js";
import { abortable, withSignals } from "../../runtime/core/abort.js";
import { clock } from "../../runtime/core/clock.js";
import { assertValid } from "../../runtime/core/validation.js";
import { seededBytes } from "../batches.js";
import type { Episode } from "../datums/episode.js";
import { limitLength } from "../datums/length.js";
import { policyGradientDatums } from "../datums/policy.js";
import { episodeKl } from "../datums/reference.js";
import { openTokenizer, type Run } from "../loop/run.js";
import { episodeSampler, type RoundScope, type SampleSettings, serviceFaultIn } from "./episode-sampler.js";

const SLOW_EPISODE_MS = 300_000;
/** How often a round is played again after a sample has failed on a server that is otherwise working. */
const MAX_REPLAYS = 2;

/** What a rollout has to work with. */
export interface RolloutContext {
  /** The policy with every earlier step applied. Its calls count against `tokenBudget`, and end with the step. */
  sampler: SamplingClient;
  /** For the run's `chat` settings. */
  readonly renderer: Renderer;
  /** Aborts when the run or the step stops. */
  signal: AbortSignal;
  /** A number for `sampling_params.seed` that is this episode's own, and the same in a resumed run. */
  seed: number;
  /** The step that the episode is for, or in an evaluation the number of steps done. */
  step: number;
  /** Whether the problem is a held-out one. */
  evaluating: boolean;
}

/** How episodes are played and scored. */
export interface Environment<Problem, E extends Episode> {
  /** Makes one attempt at a problem. All of a step's run at once. If one throws, only its episode is lost. */
  rollout: (problem: Problem, context: RolloutContext) => Promise<E>;
  /** Higher is better. If it throws or gives no finite number, the episode is lost. Needed unless `kl` is given. */
  reward?: ((episode: E, problem: Problem) => number | Promise<number>) | undefined;
}

/** What stays the same for all the rounds of a run. */
export interface Player<Problem, E extends Episode> extends Environment<Problem, E> {
  run: Run;
  renderer: PromiseSettledResult<Renderer>;
  reference: SamplingClient | undefined;
}

/** An episode that did not fail. */
export interface Outcome {
  episode: Episode;
  reward: number;
  kl: number[][] | undefined;
  /** How each turn was sampled, if it came from the episode's sampler. */
  settings: (SampleSettings | undefined)[];
}

/** The episodes of one step or one evaluation. */
export interface Round {
  /** For each problem, the episodes that did not fail. */
  groups: Outcome[][];
  errors: unknown[];
}

export interface RoundParams<Problem> {
  problems: readonly Problem[];
  groupSize: number;
  step: number;
  evaluating: boolean;
  /** More problems, which are played one at a time for as long as every episode has failed. */
  substitutes?: () => readonly Problem[];
}

/** Plays a round with the current weights. A fault of the service never counts as a failed episode. */
export async function playRound<Problem, E extends Episode>(
  player: Player<Problem, E>,
  params: RoundParams<Problem>,
): Promise<Round> {
  const { training, budget, progress, signal } = player.run;
  const policy = await training.saveWeightsAndGetSamplingClient({}, { signal });
  for (let replays = 0; ; replays++) {
    try {
      const round = await playOnce(player, params, policy);
      await budget.save();
      return round;
    } catch (error) {
      // The client has already retried an outage for as long as the user allows.
      const codes = ["request_failed", "result_expired", "invalid_response"];
      const replayable = error instanceof TinkerError && codes.includes(error.code) && error.reason !== "model_lost";
      if (!replayable || signal.aborted || replays === MAX_REPLAYS) throw error;
      const message = `The service failed a sample, so the episodes of ${nameOf(params)} are played again. ${error.problem}`;
      progress.warn(params.step, "recovered", message, "sample");
    }
  }
}

export const nameOf = ({ step, evaluating }: Pick<RoundParams<unknown>, "step" | "evaluating">): string =>
  evaluating ? `the evaluation at step ${step}` : `step ${step}`;

async function playOnce<Problem, E extends Episode>(
  player: Player<Problem, E>,
  params: RoundParams<Problem>,
  policy: SamplingClient,
): Promise<Round> {
  const { run } = player;
  const { problems, groupSize, step, evaluating, substitutes } = params;
  const over = new AbortController();
  let running = 0;
  const cancelWarning = clock.after(SLOW_EPISODE_MS, () => {
    const message = `${running} of the episodes of ${nameOf(params)} are still running after ${SLOW_EPISODE_MS / 60_000} minutes, and the run waits for them. Check for a rollout or reward that never settles.`;
    run.progress.warn(step, "slow_episode", message, nameOf(params));
  });

  return withSignals([run.signal, over.signal], async (signal) => {
    setMaxListeners(0, signal);
    const stop = (error: unknown): void => over.abort(error);
    const scope = { budget: run.budget, signal, stop, tokenizer: () => openTokenizer(run) };
    const errors: unknown[] = [];
    const play = async (problem: Problem, index: number, member: number): Promise<Outcome[]> => {
      // Held-out problems get the same seeds every time, so that evaluations differ by the weights alone.
      const seed = seededBytes([run.params.seed, evaluating ? "eval" : step, index, member], 4).readUInt32BE() >>> 1;
      running++;
      try {
        return [await playEpisode(player, problem, policy, scope, { seed, step, evaluating })];
      } catch (error) {
        const fault = serviceFaultIn(error);
        if (fault) stop(fault);
        errors.push(error);
        if (!signal.aborted) run.progress.emit(step, { type: "episode_failed", error, problem });
        return [];
      } finally {
        running--;
      }
    };
    const playGroup = async (problem: Problem, index: number): Promise<Outcome[]> => {
      signal.throwIfAborted();
      return (await Promise.all(Array.from({ length: groupSize }, (_, member) => play(problem, index, member)))).flat();
    };
    try {
      // A rollout that ignores the signal must not delay the save.
      const groups = await abortable(Promise.all(problems.map(playGroup)), signal);
      const allFailed = (): boolean => groups.every(({ length }) => length === 0);
      for (const problem of (allFailed() && substitutes?.()) || []) {
        if (allFailed()) groups.push(await abortable(playGroup(problem, groups.length), signal));
      }
      return { groups, errors };
    } finally {
      // On SkyRL, a late sample from these weights would put them back into the model that is being trained.
      over.abort(new Error(`The episodes of ${nameOf(params)} are over, so their sampler can no longer be used.`));
    }
  }).finally(cancelWarning);
}

async function playEpisode<Problem, E extends Episode>(
  { run, rollout, reward, renderer, reference }: Player<Problem, E>,
  problem: Problem,
  policy: SamplingClient,
  scope: RoundScope,
  context: Pick<RolloutContext, "seed" | "step" | "evaluating">,
): Promise<Outcome> {
  const { signal } = scope;
  const { sampler, settingsOf } = episodeSampler(policy, scope);
  const episode = await rollout(problem, {
    ...context,
    sampler,
    signal,
    get renderer() {
      if (renderer.status === "rejected") throw renderer.reason;
      return renderer.value;
    },
  });
  signal.throwIfAborted();
  // Checked here, so that an episode which is malformed or too long fails alone.
  const { maxLength, overlong } = run.params;
  const datums = policyGradientDatums(episode, { advantage: 1, provenance: false });
  if (!context.evaluating) limitLength(datums, { maxLength, overlong });
  const score = reward ? await reward(episode, problem) : 0;
  assertValid({ type: ["number"] }, score, "The reward");
  const kl = reference && (await episodeKl(episodeSampler(reference, scope).sampler, episode));
  return { episode, reward: score, kl, settings: episode.turns.map(settingsOf) };
}
