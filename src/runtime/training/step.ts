import type { Input, Schemas } from "../../generated/client.js";
import { schemas } from "../../generated/schemas.js";
import { invalid } from "../core/errors.js";
import { copyOf } from "../core/json.js";
import { assertValid, isRecord, withDefaults } from "../core/validation.js";

/** Adam's fields, or those of another optimizer with its `type`. */
export type OptimStepParams =
  (Input<Schemas["AdamParams"]> & { type?: "adamw" | undefined }) | Input<Schemas["OptimizerParams"]>;

type Step = Pick<Input<Schemas["OptimStepRequest"]>, "adam_params" | "optimizer_params">;

/** Checks a step and fills in its defaults. `optimizer` is the model's, where that is known. */
export function captureStep(params: OptimStepParams, optimizer: string | undefined): Step {
  if (!isRecord(params)) throw invalid("optimStep takes an object, such as { learning_rate: 1e-4 }.");
  const { type = "adamw", ...fields } = params;
  if (type === "adamw") assertValid(schemas.AdamParams, fields, "");
  else
    assertValid({ ...schemas.OptimizerParams, ...(type === "dimuon" && { required: ["learning_rate"] }) }, params, "");
  if (optimizer !== undefined && type !== optimizer) {
    throw invalid(`This model was created with the optimizer ${optimizer}, so a step needs type: "${optimizer}".`);
  }
  if (type === "adamw") return { adam_params: withDefaults(schemas.AdamParams, copyOf(fields)) };
  const { beta1 = 0.9, grad_clip_norm = 0 } = fields;
  return { optimizer_params: { type, ...copyOf(fields), ...(type === "dimuon" && { beta1, grad_clip_norm }) } };
}
