import { messageOf } from "../../runtime/core/errors.js";
import { hasSampledTokens } from "../datums/episode.js";
import type { Progress } from "../loop/progress.js";
import type { SampleSettings } from "./episode-sampler.js";
import { nameOf, type Outcome, type Round } from "./episodes.js";

/** From this share on, failed episodes change what the mean reward says and what the model learns. */
const MANY_FAILED = 0.25;

export function warnAboutFailures(
  progress: Progress,
  { groups, errors }: Round,
  step: number,
  evaluating: boolean,
): void {
  const total = groups.flat().length + errors.length;
  if (errors.length < MANY_FAILED * total) return;
  const effect = evaluating
    ? "Its reward is the mean of the others only, and may be far too high."
    : "They are not trained on, so the model does not learn to avoid what made them fail.";
  const message = `${errors.length} of the ${total} episodes of ${nameOf({ step, evaluating })} failed. ${effect} If the model's own output is the cause, give such episodes a low reward instead of throwing. The first error: ${messageOf(errors[0])}`;
  progress.warn(step, "failed_episodes", message, String(evaluating));
}

/** Warns about episodes whose training would not be what the user meant. */
export function warnAboutSampling(progress: Progress, { groups }: Round, step: number): void {
  const outcomes = groups.flat();
  const empty = outcomes.filter(({ episode }) => !hasSampledTokens(episode)).length;
  if (empty > 0) {
    const message = `${empty} of the episodes of step ${step} had no sampled tokens, and were left out of their groups. Return every sample in the episode's turns.`;
    progress.warn(step, "empty_episodes", message);
  }
  for (const outcome of outcomes) {
    const settings = outcome.settings.filter((each) => each !== undefined);
    const [bias] = settings.flatMap(biasesOf);
    if (bias) {
      const message = `Rollouts sample with ${bias}. The trainer computes probabilities without that setting, so the gradient is biased. Leave temperature, top_k and top_p at their defaults unless context.evaluating is true.`;
      progress.warn(step, "biased_sampling", message);
    }
    const shared = settings.filter(({ num_samples = 1 }) => num_samples > 1);
    if (new Set(shared).size < shared.length) {
      const message =
        "An episode has several turns from one request with num_samples above 1. They are alternatives, but share one reward, so good and bad ones are trained alike. Sample once in each rollout, and set groupSize for more attempts.";
      progress.warn(step, "alternative_turns", message);
    }
  }
}

function biasesOf({ sampling_params }: SampleSettings): string[] {
  const { temperature, top_k, top_p } = sampling_params;
  const biases = [
    (temperature ?? 1) !== 1 && `temperature ${temperature}`,
    (top_k ?? 0) > 0 && `top_k ${top_k}`,
    (top_p ?? 1) < 1 && `top_p ${top_p}`,
  ].filter(Boolean);
  return biases.length > 0 ? [biases.join(" and ")] : [];
}

/** Why no group of a step has rewards that differ. `groups` hold the episodes with sampled tokens. */
export function whyRewardsAreEqual(groups: Outcome[][], groupSize: number): string {
  if (groupSize === 1) return "groupSize is 1, so a reward has nothing to be compared with. Raise groupSize.";
  if (groups.every(({ length }) => length === 0)) return "no episode has sampled tokens.";
  const compared = groups.filter(({ length }) => length > 1);
  if (compared.length === 0) return "no group has two episodes left whose rewards could be compared.";
  const firstTurns = compared.map((group) => group.map(({ settings }) => settings[0]?.sampling_params));
  if (firstTurns.every((group) => group.every((each) => each?.seed != null && each.seed === group[0]?.seed))) {
    return "the episodes of each group were sampled with the same seed, and got equal rewards. Pass context.seed, which differs for each episode.";
  }
  if (firstTurns.flat().every((each) => each?.temperature === 0 || each?.top_k === 1)) {
    return "sampling is greedy, so the episodes of each group are the same and got equal rewards.";
  }
  const example = compared[0]?.[0]?.reward;
  return `the episodes of each group got equal rewards, such as ${example}. The problems may be too easy or too hard, or the reward may not tell episodes apart.`;
}
