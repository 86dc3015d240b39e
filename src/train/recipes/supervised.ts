import type { ForwardBackwardOutput } from "../../index.js";
import { type AbortOptions, objectOf, signalOf } from "../../runtime/core/validation.js";
import { type RowRendering, TRAIN_ON } from "../datums/rows.js";
import { meanNll } from "../datums/supervised.js";
import { resolveParams } from "../loop/params.js";
import type { TrainingResult } from "../loop/types.js";
import { sum } from "../sums.js";
import { type DatasetLoopParams, trainOnDataset } from "./dataset.js";

/** A supervised run. */
export interface SupervisedParams extends DatasetLoopParams, Pick<RowRendering, "trainOn"> {}

const OWN = objectOf({ data: {} }, { evalData: {}, trainOn: TRAIN_ON });

/** Trains a model to write the assistant's messages of a dataset. Called again with the same directory, it resumes. */
export async function trainSupervised(params: SupervisedParams, options: AbortOptions = {}): Promise<TrainingResult> {
  const resolved = resolveParams(params, OWN, 1e-4);
  const settings = { kind: "supervised", trainOn: params.trainOn ?? "all" } as const;
  return trainOnDataset(resolved, settings, signalOf(options), async ({ training, signal }) => ({
    evaluationCost: (tokens) => tokens,
    async step(batch, tokens) {
      const data = batch.flat(2);
      return {
        cost: tokens,
        send: () => training.forwardBackward({ data, loss_fn: "cross_entropy" }),
        metrics: (result) => ({ loss: meanNll(result as ForwardBackwardOutput, data) }),
      };
    },
    async evaluate(batch) {
      const data = batch.flat(2);
      const loss = meanNll(await training.forward({ data, loss_fn: "cross_entropy" }, { signal }), data);
      return { metrics: { loss }, weight: sum(data.map((datum) => sum(datum.loss_fn_inputs.weights))) };
    },
  }));
}
