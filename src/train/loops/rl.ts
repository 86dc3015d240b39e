import { createHash } from "node:crypto";
import { type LossConfig, ModelInput, TinkerError } from "../../index.js";
import { invalid, messageOf } from "../../runtime/errors.js";
import { assertValid, resolve } from "../../runtime/schema.js";
import { type AbortOptions, signalOf } from "../abort.js";
import { batchOrder } from "../batches.js";
import { assertFunction, FLAG, fields, POSITIVE, type Schema } from "../check.js";
import type { Episode } from "../datums/episode.js";
import { limitLength, trains } from "../datums/length.js";
import { groupAdvantages, type PolicyGradientDatum, policyGradientDatums } from "../datums/policy.js";
import { tokenCount } from "../datums/shift.js";
import { supervisedDatum } from "../datums/supervised.js";
import { sum } from "../sums.js";
import { openReference, REFERENCE, type ReferenceModel } from "./checkpoints.js";
import { type Environment, everyEpisodeFailed, type Outcome, player } from "./episodes.js";
import { resolveParams } from "./params.js";
import { type Run, runLoop, type Work } from "./run.js";
import type { LoopParams, TrainingResult } from "./types.js";

const LOSSES = ["importance_sampling", "ppo", "cispo", "dro"] as const;
type Loss = (typeof LOSSES)[number];

/** A run of reinforcement learning or on-policy distillation. */
export interface RlParams<Problem, E extends Episode = Episode> extends LoopParams, Environment<Problem, E> {
  /** Whatever `rollout` takes. Their JSON has to be the same in a resumed run. */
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
const OWN = fields(
  {
    problems: PROBLEMS,
    evalProblems: PROBLEMS,
    rollout: {},
    reward: {},
    groupSize: POSITIVE,
    kl: fields({ coefficient: { type: ["number"], exclusiveMinimum: 0 }, reference: REFERENCE }, ["coefficient"]),
    loss_fn: { enum: [...LOSSES] },
    loss_fn_config: { type: ["object"] },
    provenance: FLAG,
  },
  ["problems", "rollout"],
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
  const { reward, kl, groupSize = 8, loss_fn = "importance_sampling", loss_fn_config } = params;
  const [problems, heldOut] = [[...params.problems], params.evalProblems?.slice()];
  assertFunction(params.rollout, "rollout");
  assertFunction(reward, "reward");
  const config = resolve({ $ref: "Losses" }).properties?.[loss_fn]?.properties?.config;
  assertValid(config ?? fields({}), loss_fn_config ?? {}, "loss_fn_config");
  if (!reward && !kl) throw invalid("There is nothing to learn from. Give reward, kl or both.");
  if (!reward && !kl?.reference) throw invalid("Without a reward, kl.reference has to name a teacher.");
  if (!kl && groupSize < 2) throw invalid("groupSize has to be at least 2, for rewards to be compared.");
  const data = { problems: identity(problems, "problems"), evalProblems: heldOut && identity(heldOut, "evalProblems") };
  const settings = { kind: "rl", ...data, groupSize, kl, loss_fn, loss_fn_config };

  return runLoop(resolved, settings, signalOf(options), async (run) => {
    const play = await player(run, resolved, kl && (await openReference(run, kl.reference)));
    const sendable = sender(run, { loss_fn, loss_fn_config });
    const pick = (indices: number[]): Problem[] => indices.map((i) => problems[i] as Problem);
    return {
      length: problems.length,
      async prepare(indices, step) {
        const { groups, errors, metrics } = await play({
          problems: pick(indices),
          size: groupSize,
          step,
          evaluating: false,
          standIns: () => pick(standInsFor(indices, problems.length, step, resolved.seed)),
        });
        if (!metrics.episodes) throw everyEpisodeFailed(step, errors);
        const { data, sampled, ...counts } = datumsOf(groups, metrics.kl ?? 0, resolved);
        const tokens = tokenCount(data);
        const send = data.length > 0 ? await sendable(data) : undefined;
        await run.budget.spend(tokens);
        const loss = (total = 0): number => total / (sampled || 1);
        return {
          tokens,
          send,
          metrics: (result) => ({ loss: loss(result?.metrics["loss:sum"]), ...metrics, ...counts }),
        };
      },
      evaluate:
        heldOut && (async (step) => (await play({ problems: heldOut, size: 1, step, evaluating: true })).metrics),
    };
  });
}

/** Other problems for a small batch that has failed as a whole. Where there are too few, its own get another try. */
function standInsFor(batch: number[], length: number, step: number, seed: number): number[] {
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
      throw invalid(`${name}[${i}] has to have a JSON form, by which a resumed run knows it: ${messageOf(error)}`);
    }
  }
  return { count: problems.length, fingerprint: hash.digest("hex") };
}

/** Datums whose advantages are all 0, as in a group of equal rewards, would cost tokens and teach nothing. */
function datumsOf(
  groups: Outcome[][],
  meanKl: number,
  { kl, provenance, maxLength, overlong }: Pick<RlParams<unknown>, "kl" | "provenance" | "maxLength" | "overlong">,
): { data: PolicyGradientDatum[]; sampled: number; equal_groups: number; overlong: number } {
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
    sampled: sum(data.map((datum) => datum.loss_fn_inputs.advantages.filter(Boolean).length)),
    equal_groups: advantages.filter((group) => group.length > 0 && !group.some(Boolean)).length,
    overlong: episodes.filter((episode) => episode.wasOverlong).length,
  };
}

/** Sends datums with their provenance, unless the session turns out to speak JSON, which has no form for it. */
function sender(
  { training, budget }: Run,
  loss: { loss_fn: Loss; loss_fn_config: LossConfig<Loss> | undefined },
): (data: PolicyGradientDatum[]) => Promise<Work["send"]> {
  let encodingKnown = false;
  return async (data) => {
    if (!encodingKnown && data.some((datum) => datum.model_input_spans)) {
      // A session learns its encoding from its first pass. If that had provenance and was refused, the client would halt.
      const probe = supervisedDatum({ model_input: ModelInput.fromTokens([0, 0]), weights: [0, 1] });
      await budget.spend(1);
      await training.forward({ data: [probe], loss_fn: "cross_entropy" });
      encodingKnown = true;
    }
    return () => {
      try {
        return training.forwardBackward({ data, ...loss });
      } catch (error) {
        // What throws at once has sent nothing. If provenance was not the reason, it throws again.
        if (!(error instanceof TinkerError)) throw error;
        const plain = data.map(({ model_input, loss_fn_inputs }) => ({ model_input, loss_fn_inputs }));
        return training.forwardBackward({ data: plain, ...loss });
      }
    };
  };
}
