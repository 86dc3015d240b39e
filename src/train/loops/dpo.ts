import { type AbortOptions, signalOf } from "../abort.js";
import { fields } from "../check.js";
import { BETA, DEFAULT_BETA, dpoLoss } from "../datums/preference.js";
import { referenceLogprobs, SCORING_TOKENS } from "../datums/reference.js";
import { logprobsOf } from "../datums/supervised.js";
import { openReference, REFERENCE, type ReferenceModel } from "./checkpoints.js";
import { type Batch, type DatasetLoopParams, trainOnDataset } from "./offline.js";
import { resolveParams } from "./params.js";
import type { TrainingResult } from "./types.js";

/** A DPO run. */
export interface DpoParams extends DatasetLoopParams {
  /** The higher, the closer the model is held to the reference. Defaults to 0.1. */
  beta?: number | undefined;
  /** Defaults to the weights that the run began with. */
  reference?: ReferenceModel | undefined;
}

const OWN = fields({ data: {}, evalData: {}, beta: BETA, reference: REFERENCE }, ["data"]);

/**
 * Trains a model to prefer each row's chosen reply to its rejected one. Steps and evaluations also report `margin` and
 * `accuracy`. Called again with the same directory, it resumes.
 */
export async function trainDpo(params: DpoParams, options: AbortOptions = {}): Promise<TrainingResult> {
  const resolved = resolveParams(params, OWN, 1e-5);
  const { beta = DEFAULT_BETA, reference } = params;
  return trainOnDataset(resolved, { kind: "dpo", beta, reference }, signalOf(options), async (run) => {
    const sampler = await openReference(run, reference);
    const lossOf = async (batch: Batch): Promise<ReturnType<typeof dpoLoss>> => {
      const pairs = batch.map(([chosen = [], rejected = []]) => ({ chosen, rejected }));
      return dpoLoss({ pairs, beta, reference: await referenceLogprobs(sampler, batch.flat(2)) });
    };
    return {
      // A custom loss takes two passes, and the reference one more.
      cost: (pass, tokens, datums) => (pass === "step" ? 3 : 2) * tokens + SCORING_TOKENS * datums,
      async step(batch) {
        const loss = await lossOf(batch);
        return {
          send: () => run.training.forwardBackwardCustom({ data: batch.flat(2), loss }),
          metrics(result) {
            const { "loss:sum": value = Number.NaN, margin = 0, accuracy = 0 } = result?.metrics ?? {};
            return { loss: value, margin, accuracy };
          },
        };
      },
      async evaluate(batch) {
        const forward = run.training.forward({ data: batch.flat(2), loss_fn: "cross_entropy" });
        const [compare, result] = await Promise.all([lossOf(batch), forward]);
        const { loss, metrics } = compare(logprobsOf(result));
        return { metrics: { loss, ...metrics }, weight: batch.length };
      },
    };
  });
}
