// The protocol's losses are sums. SkyRL's JAX back end divides each datum's by the sum of its weights, with a floor of
// 1e-9, and then averages over the step's datums. A datum with negative weights, such as DPO's rejected reply, would
// count a billion times too much. These functions rewrite a batch so that the server arrives at the sum.
import type { Schemas } from "../../generated/client.js";
import { invalidParam, invalidResponse } from "../core/errors.js";
import type { Batch, BatchDatum } from "../wire/batch.js";
import { type Tensor, toFloat32 } from "../wire/tensor.js";

type Output = Schemas["ForwardBackwardOutput"];

/** With the ratio clipped to exactly 1, `cispo` is cross-entropy with the advantages as its weights. */
const AS_CROSS_ENTROPY = { clip_low_threshold: 1, clip_high_threshold: 1 };
/** The protocol's defaults. The server's own are those of `ppo`. */
const CISPO_DEFAULTS = { clip_low_threshold: 0, clip_high_threshold: 4 };

/** A batch to send, and the function that makes its result that of the original batch. */
export interface SummedBatch {
  batch: Batch;
  restore(output: Output): Output;
}

/** `stepSize` is the number of datums that the server will average over. A forward pass has no gradient, and none. */
export function asSum(given: Batch, stepSize: number | undefined): SummedBatch {
  given.data.forEach(refuseMisread);
  const { loss_fn, loss_fn_config, data } = given;
  const {
    clip_low_threshold = CISPO_DEFAULTS.clip_low_threshold,
    clip_high_threshold = CISPO_DEFAULTS.clip_high_threshold,
  } = loss_fn_config ?? {};
  const batch =
    loss_fn === "cispo"
      ? { ...given, loss_fn_config: { ...loss_fn_config, clip_low_threshold, clip_high_threshold } }
      : given;
  if (stepSize === undefined) return { batch, restore: withLoss([]) };

  // Without weights, the server divides a datum's loss by its length.
  const scales = data.map(({ loss_fn_inputs }) => stepSize * Number(loss_fn_inputs.target_tokens?.data.length));
  return {
    batch: {
      ...batch,
      ...(loss_fn === "cross_entropy" && { loss_fn: "cispo", loss_fn_config: AS_CROSS_ENTROPY }),
      data: data.map((datum, i) => scaled(datum, scales[i] as number, loss_fn === "cross_entropy")),
    },
    restore: withLoss(scales),
  };
}

/** The server would drop an image, and read any other tensor as a flat list. */
function refuseMisread({ model_input, loss_fn_inputs }: BatchDatum, i: number): void {
  if (model_input.chunks.some((chunk) => !("tokens" in chunk))) {
    throw invalidParam(`data[${i}].model_input`, "has more than text, and this server reads only text.");
  }
  const [name] = Object.entries(loss_fn_inputs).find(([, tensor]) => Number(tensor?.shape?.length) > 1) ?? [];
  if (name)
    throw invalidParam(`data[${i}].loss_fn_inputs.${name}`, "has two dimensions, and this server reads only one.");
}

function scaled(datum: BatchDatum, scale: number, isCrossEntropy: boolean): BatchDatum {
  const { weights, ...inputs } = datum.loss_fn_inputs;
  const tensor = (data: Float32Array): Tensor => ({ data, dtype: "float32", shape: [data.length] });
  const [values, mask] = isCrossEntropy ? [weights] : [inputs.advantages, weights];
  const advantages = toFloat32(values?.data ?? []).map((value, at) => value * scale * Number(mask?.data[at] ?? 1));
  const logprobs = isCrossEntropy ? tensor(new Float32Array(advantages.length)) : inputs.logprobs;
  return { ...datum, loss_fn_inputs: { ...inputs, ...(logprobs && { logprobs }), advantages: tensor(advantages) } };
}

/** Scales each token's loss back, and adds the total, which this back end leaves out. */
const withLoss =
  (scales: readonly number[]) =>
  (output: Output): Output => {
    if ("loss:sum" in output.metrics) {
      throw invalidResponse("This release of SkyRL reports a summed loss, so it may no longer average its gradients.", {
        hint: "Upgrade tinkex, or use SkyRL 0.5.",
      });
    }
    let total = 0;
    for (const [i, { elementwise_loss: losses }] of output.loss_fn_outputs.entries()) {
      if (!losses) continue;
      losses.data = losses.data.map((loss) => loss / (scales[i] ?? 1));
      for (const loss of losses.data) total += loss;
    }
    return { ...output, metrics: { ...output.metrics, "loss:sum": total } };
  };
