// How long a run is. The loop and the cost estimate both ask here, so that they cannot disagree.
import { invalid } from "../../runtime/core/errors.js";
import type { Resolved } from "./params.js";

/** The params that decide which steps and evaluations a run has. */
export type PlanParams = Pick<
  Resolved,
  "batchSize" | "epochs" | "steps" | "warmupSteps" | "evalEvery" | "seed" | "shuffle"
>;

/** The number of steps of a run over `length` items. It refuses a warm-up that is longer. */
export function planSteps(params: PlanParams, length: number): number {
  const { batchSize, warmupSteps, epochs = 1, steps = epochs * Math.ceil(length / batchSize) } = params;
  if (warmupSteps <= steps) return steps;
  const problem = `warmupSteps is ${warmupSteps}, so a run that ends at step ${steps} would never reach its learning rate.`;
  throw invalid(problem, { hint: "Lower it.", param: "warmupSteps" });
}

/** There is an evaluation before the first step, after every `evalEvery` steps, and after the last. */
export const evaluationCount = ({ evalEvery }: PlanParams, steps: number): number => Math.ceil(steps / evalEvery) + 1;

/** How many whole epochs fit in these steps, and the steps of the unfinished epoch after them. */
export function splitEpochs(
  { batchSize }: PlanParams,
  length: number,
  steps: number,
): { epochs: number; extraSteps: number[] } {
  const perEpoch = Math.ceil(length / batchSize);
  const epochs = Math.floor(steps / perEpoch);
  return { epochs, extraSteps: Array.from({ length: steps % perEpoch }, (_, i) => epochs * perEpoch + i + 1) };
}
