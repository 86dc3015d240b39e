import { type AbortOptions, objectOf, signalOf } from "../../runtime/core/validation.js";
import { BETA, DEFAULT_BETA, dpoLoss } from "../datums/preference.js";
import { referenceLogprobs } from "../datums/reference.js";
import { tokenCount } from "../datums/shift.js";
import { logprobsOf } from "../datums/supervised.js";
import type { Charge } from "../loop/budget.js";
import { REFERENCE, resolveParams } from "../loop/params.js";
import type { ReferenceModel, TrainingResult } from "../loop/types.js";
import { type Batch, DATASET_PARAMS, type DatasetLoopParams, trainOnDataset } from "./dataset.js";

/** A DPO run. */
export interface DpoParams extends DatasetLoopParams {
  /** The higher, the closer the model is held to the reference. Defaults to 0.1. */
  beta?: number | undefined;
  /** Defaults to the weights that the run began with. */
  reference?: ReferenceModel | undefined;
}

const OWN = objectOf({ data: {} }, { ...DATASET_PARAMS, beta: BETA, reference: REFERENCE });

/**
 * Trains a model to prefer each row's chosen reply to its rejected one. Steps and evaluations also report `margin` and
 * `accuracy`. Called again with the same directory, it resumes.
 */
export async function trainDpo(params: DpoParams, options: AbortOptions = {}): Promise<TrainingResult> {
  const resolved = resolveParams(params, OWN, 1e-5);
  const { beta = DEFAULT_BETA, reference } = params;
  return trainOnDataset(resolved, { kind: "dpo", beta, reference }, signalOf(options), async (run) => {
    const { training, budget } = run;
    const { sampler, model } = await run.openReference(reference);
    // The reference also reads each datum's last target, and has to sample one token.
    const scoring = (tokens: number, datums: number): Charge => ({ model, prefill: tokens + datums, sample: datums });
    const lossOf = async (batch: Batch, signal: AbortSignal): Promise<ReturnType<typeof dpoLoss>> => {
      const pairs = batch.map(([chosen = [], rejected = []]) => ({ chosen, rejected }));
      return dpoLoss({ pairs, beta, reference: await referenceLogprobs(sampler, batch.flat(2), { signal }) });
    };
    return {
      async step(batch, signal) {
        const data = batch.flat(2);
        const tokens = tokenCount(data);
        await budget.require([scoring(tokens, data.length), { train: 2 * tokens }], signal);
        await budget.spend([scoring(tokens, data.length)], signal);
        return {
          data,
          loss: await lossOf(batch, signal),
          metrics: (result) => ({ margin: result?.metrics.margin ?? 0, accuracy: result?.metrics.accuracy ?? 0 }),
        };
      },
      evaluationCharges: (tokens, datums) => [scoring(tokens, datums), { train: tokens }],
      async evaluate(batch, signal) {
        const forward = training.forward({ data: batch.flat(2), loss_fn: "cross_entropy" }, { signal });
        const [compare, result] = await Promise.all([lossOf(batch, signal), forward]);
        const { loss, metrics } = compare(logprobsOf(result));
        return { metrics: { loss, ...metrics }, weight: batch.length };
      },
    };
  });
}
