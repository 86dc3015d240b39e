import { type AbortOptions, objectOf, signalOf } from "../../runtime/core/validation.js";
import { BETA, DEFAULT_BETA, dpoLoss } from "../datums/preference.js";
import { referenceLogprobs, SCORING_TOKENS } from "../datums/reference.js";
import { logprobsOf } from "../datums/supervised.js";
import { openReference, REFERENCE, type ReferenceModel } from "../loop/checkpoints.js";
import { resolveParams } from "../loop/params.js";
import type { TrainingResult } from "../loop/types.js";
import { type Batch, type DatasetLoopParams, trainOnDataset } from "./dataset.js";

/** A DPO run. */
export interface DpoParams extends DatasetLoopParams {
  /** The higher, the closer the model is held to the reference. Defaults to 0.1. */
  beta?: number | undefined;
  /** Defaults to the weights that the run began with. */
  reference?: ReferenceModel | undefined;
}

const OWN = objectOf({ data: {} }, { evalData: {}, beta: BETA, reference: REFERENCE });

/**
 * Trains a model to prefer each row's chosen reply to its rejected one. Steps and evaluations also report `margin` and
 * `accuracy`. Called again with the same directory, it resumes.
 */
export async function trainDpo(params: DpoParams, options: AbortOptions = {}): Promise<TrainingResult> {
  const resolved = resolveParams(params, OWN, 1e-5);
  const { beta = DEFAULT_BETA, reference } = params;
  return trainOnDataset(resolved, { kind: "dpo", beta, reference }, signalOf(options), async (run) => {
    const { training, budget, signal } = run;
    const sampler = await openReference(run, reference);
    const lossOf = async (batch: Batch): Promise<ReturnType<typeof dpoLoss>> => {
      const pairs = batch.map(([chosen = [], rejected = []]) => ({ chosen, rejected }));
      return dpoLoss({ pairs, beta, reference: await referenceLogprobs(sampler, batch.flat(2), { signal }) });
    };
    return {
      evaluationCost: (tokens, datums) => 2 * tokens + SCORING_TOKENS * datums,
      async step(batch, tokens) {
        const data = batch.flat(2);
        // The reference reads the datums once, and a custom loss twice.
        const [scoring, cost] = [tokens + SCORING_TOKENS * data.length, 2 * tokens];
        await budget.require(scoring + cost, signal);
        await budget.spend(scoring, signal);
        const loss = await lossOf(batch);
        return {
          cost,
          send: () => training.forwardBackwardCustom({ data, loss }),
          metrics(result) {
            const { "loss:sum": value = Number.NaN, margin = 0, accuracy = 0 } = result?.metrics ?? {};
            return { loss: value, margin, accuracy };
          },
        };
      },
      async evaluate(batch) {
        const forward = training.forward({ data: batch.flat(2), loss_fn: "cross_entropy" }, { signal });
        const [compare, result] = await Promise.all([lossOf(batch), forward]);
        const { loss, metrics } = compare(logprobsOf(result));
        return { metrics: { loss, ...metrics }, weight: batch.length };
      },
    };
  });
}
