import { createHash } from "node:crypto";
import { type ForwardBackwardOutput, type LossConfig, TinkerError } from "../../index.js";
import { invalid, messageOf } from "../../runtime/core/errors.js";
import {
  type AbortOptions,
  assertValid,
  FLAG,
  FUNCTION,
  objectOf,
  POSITIVE,
  resolve,
  type Schema,
  signalOf,
} from "../../runtime/core/validation.js";
import { batchOrder } from "../batches.js";
import { type Episode, hasSampledTokens } from "../datums/episode.js";
import { limitLength, trains } from "../datums/length.js";
import { groupAdvantages, type PolicyGradientDatum, policyGradientDatums } from "../datums/policy.js";
import { tokenCount } from "../datums/shift.js";
import { logprobsOf } from "../datums/supervised.js";
import { openReference, REFERENCE, type ReferenceModel } from "../loop/checkpoints.js";
import { runLoop } from "../loop/loop.js";
import { resolveParams } from "../loop/params.js";
import { openRenderer, type Work } from "../loop/run.js";
import type { LoopParams, TrainingResult } from "../loop/types.js";
import { mean, sum } from "../sums.js";
import { type Environment, type Outcome, playRound, type Round } from "./episodes.js";
import { warnAboutFailures, warnAboutSampling, whyRewardsAreEqual } from "./rl-warnings.js";

const LOSSES = ["importance_sampling", "ppo", "cispo", "dro"] as const;
type Loss = (typeof LOSSES)[number];

/** A run of reinforcement learning or on-policy distillation. */
export interface RlParams<Problem, E extends Episode = Episode> extends LoopParams, Environment<Problem, E> {
  /** Whatever `rollout` takes. Their JSON must be the same in a resumed run. */
  problems: readonly Problem[];
  /** Held-out problems, which get one episode each and are never trained on. */
  evalProblems?: readonly Problem[] | undefined;
  /** The episodes of each problem, whose rewards are compared with one another. Defaults to 8. */
  groupSize?: number | undefined;
  /**
   * Takes `coefficient` times each token's KL estimate, less the step's mean, off its advantage. `reference` defaults to
   * the weights that the run began with. With a teacher there and no `reward`, this is on-policy distillation.
   */
  kl?:
    | {
        /** The weight of the penalty, above 0. */
        coefficient: number;
        /** The model that the KL is measured against. */
        reference?: ReferenceModel | undefined;
      }
    | undefined;
  /** Defaults to `importance_sampling`. */
  loss_fn?: Loss | undefined;
  /** The options of that loss, such as `clip_high_threshold`. */
  loss_fn_config?: LossConfig<Loss> | undefined;
  /** Whether datums name their samples, where the server can take that. Defaults to true. */
  provenance?: boolean | undefined;
}

const PROBLEMS: Schema = { type: ["array"], minItems: 1 };
const OWN = objectOf(
  { problems: PROBLEMS, rollout: FUNCTION },
  {
    evalProblems: PROBLEMS,
    reward: FUNCTION,
    groupSize: POSITIVE,
    kl: objectOf({ coefficient: { type: ["number"], exclusiveMinimum: 0 } }, { reference: REFERENCE }),
    loss_fn: { enum: [...LOSSES] },
    loss_fn_config: { type: ["object"] },
    provenance: FLAG,
  },
);

/** One problem that always fails must not block a run of small batches. When this many fail, the fault lies elsewhere. */
const PROBLEMS_TO_TRY = 3;

/**
 * Trains a model on its own episodes, towards those with the higher reward in their group. Steps also report `reward`,
 * `kl` and counts of episodes. Called again with the same directory, it resumes.
 */
export async function trainRl<Problem, E extends Episode>(
  params: RlParams<Problem, E>,
  options: AbortOptions = {},
): Promise<TrainingResult> {
  const resolved = resolveParams(params, OWN, 1e-5);
  const { rollout, reward, kl, groupSize = 8, loss_fn = "importance_sampling", loss_fn_config } = params;
  const [problems, heldOut] = [[...params.problems], params.evalProblems?.slice()];
  const config = resolve({ $ref: "Losses" }).properties?.[loss_fn]?.properties?.config;
  assertValid(config ?? objectOf({}), loss_fn_config ?? {}, "loss_fn_config");
  if (!reward && !kl) throw invalid("There is nothing to learn from. Give reward, kl or both.");
  if (!reward && !kl?.reference) throw invalid("Without a reward, kl.reference must name a teacher.");
  if (!kl && groupSize < 2) throw invalid("groupSize must be at least 2, for rewards to be compared.");
  const data = { problems: identity(problems, "problems"), evalProblems: heldOut && identity(heldOut, "evalProblems") };
  const settings = { kind: "rl", ...data, groupSize, kl, loss_fn, loss_fn_config };

  return runLoop(resolved, settings, signalOf(options), async (run) => {
    const { training, progress } = run;
    const reference = kl && (await openReference(run, kl.reference));
    // A rollout that builds its own prompts needs no chat format, so only one that asks for it gets the error.
    const [renderer] = await Promise.allSettled([openRenderer(run)]);
    const player = { run, rollout, reward, reference, renderer };
    const pick = (indices: number[]): Problem[] => indices.map((i) => problems[i] as Problem);
    const metricsOf = ({ groups, errors }: Round): { kl?: number; episodes: number; failed_episodes: number } => {
      const outcomes = groups.flat();
      return {
        ...(reward && outcomes.length > 0 && { reward: mean(outcomes.map((outcome) => outcome.reward)) }),
        ...(kl && outcomes.length > 0 && { kl: mean(outcomes.flatMap((outcome) => outcome.kl?.flat() ?? [])) }),
        episodes: outcomes.length,
        failed_episodes: errors.length,
      };
    };

    async function prepare(indices: number[], step: number): Promise<Work> {
      const substitutes = (): Problem[] => pick(substitutesFor(indices, problems.length, step, resolved.seed));
      const round = await playRound(player, {
        problems: pick(indices),
        groupSize,
        step,
        evaluating: false,
        substitutes,
      });
      const metrics = metricsOf(round);
      if (metrics.episodes === 0) throw everyEpisodeFailed(step, round.errors);
      warnAboutFailures(progress, round, step, false);
      warnAboutSampling(progress, round, step);

      // An episode without sampled tokens cannot be trained, and its reward would push all the others one way.
      const groups = round.groups.map((group) => group.filter(({ episode }) => hasSampledTokens(episode)));
      const { data, ...counts } = datumsOf(groups, metrics.kl ?? 0, resolved);
      const allEqual = counts.equal_groups === groups.filter(({ length }) => length > 0).length;
      if (reward && allEqual) {
        const effect = data.length > 0 ? "learned nothing from the reward" : "made no update";
        progress.warn(step, "no_update", `Step ${step} ${effect}, because ${whyRewardsAreEqual(groups, groupSize)}`);
      } else if (data.length === 0) {
        const cause = counts.overlong > 0 ? "its episodes were over maxLength" : "no sampled token has an advantage";
        progress.warn(step, "no_update", `Step ${step} made no update, because ${cause}.`, cause);
      }
      const tokens = tokenCount(data);
      const send = () => training.forwardBackward({ data, loss_fn, loss_fn_config }, { optionalProvenance: true });
      return {
        tokens,
        cost: tokens,
        send: data.length > 0 ? send : undefined,
        metrics: (result) => ({ loss: result ? meanLoss(result, data) : 0, ...metrics, ...counts }),
      };
    }

    async function evaluate(problems: Problem[], step: number): Promise<Record<string, number>> {
      const round = await playRound(player, { problems, groupSize: 1, step, evaluating: true });
      warnAboutFailures(progress, round, step, true);
      return metricsOf(round);
    }

    return { length: problems.length, prepare, evaluate: heldOut && ((step) => evaluate(heldOut, step)) };
  });
}

const everyEpisodeFailed = (step: number, [cause]: unknown[]): TinkerError =>
  new TinkerError(
    `Every episode of step ${step} failed, so the run has stopped. The first cause: ${messageOf(cause).replace(/\.?$/, ".")}`,
    {
      code: "request_failed",
      category: "user",
      reason: "user_code",
      cause,
    },
  );

/** Other problems for a small batch that has failed as a whole. Where there are too few, its own get another try. */
function substitutesFor(batch: number[], length: number, step: number, seed: number): number[] {
  const others = batchOrder({ length, batchSize: length, seed })(step).filter((i) => !batch.includes(i));
  return [...others, ...batch, ...batch].slice(0, Math.max(0, PROBLEMS_TO_TRY - batch.length));
}

function identity(problems: readonly unknown[], name: string): { count: number; fingerprint: string } {
  const hash = createHash("sha256");
  const plain = (_: string, value: unknown): unknown =>
    typeof value === "bigint" ? String(value) : value instanceof Map || value instanceof Set ? [...value] : value;
  for (const [i, problem] of problems.entries()) {
    try {
      hash.update(`${JSON.stringify(problem, plain)}\n`);
    } catch (error) {
      throw invalid(`${name}[${i}] must have a JSON form, by which a resumed run knows it: ${messageOf(error)}`);
    }
  }
  return { count: problems.length, fingerprint: hash.digest("hex") };
}

/** Datums whose advantages are all 0, as in a group of equal rewards, would cost tokens and teach nothing. */
function datumsOf(
  groups: Outcome[][],
  meanKl: number,
  { kl, provenance, maxLength, overlong }: Pick<RlParams<unknown>, "kl" | "provenance" | "maxLength" | "overlong">,
): { data: PolicyGradientDatum[]; equal_groups: number; overlong: number } {
  const advantages = groups.map((group) => groupAdvantages(group.map(({ reward }) => reward)));
  const episodes = groups.flatMap((group, g) =>
    group.map((outcome, i) => {
      const centred = advantages[g]?.[i] as number;
      // Without the mean as a baseline, every sampled token is pushed down, and the noise of that drowns the signal.
      const advantage =
        outcome.kl?.map((turn) => turn.map((gap) => centred - (kl?.coefficient ?? 0) * (gap - meanKl))) ?? centred;
      const datums = policyGradientDatums(outcome.episode, { advantage, provenance }).filter(trains);
      return limitLength(datums, { maxLength, overlong });
    }),
  );
  const data = episodes.flatMap(({ datums }) => datums);
  return {
    data,
    equal_groups: advantages.filter((group) => group.length > 0 && !group.some(Boolean)).length,
    overlong: episodes.filter((episode) => episode.wasOverlong).length,
  };
}

/** The loss for each token that has an advantage. SkyRL reports none, so there it is that of importance sampling. */
function meanLoss(result: ForwardBackwardOutput, data: PolicyGradientDatum[]): number {
  const current = logprobsOf(result);
  const terms = data.flatMap(({ loss_fn_inputs: { logprobs, advantages } }, d) =>
    advantages.flatMap((advantage, i) =>
      advantage ? -advantage * Math.exp((current[d]?.[i] ?? (logprobs[i] as number)) - (logprobs[i] as number)) : [],
    ),
  );
  return (result.metrics["loss:sum"] ?? sum(terms)) / terms.length;
}
