import type { Numbers, Schema } from "../../generated/client.js";
import { invalid } from "../core/errors.js";
import { assertValid } from "../core/validation.js";
import { toNumbers } from "../wire/numbers.js";
import { type CustomLoss, evaluate } from "./custom.js";

/** How closely `checkGradients` looks. */
export interface CheckGradientsOptions {
  /** How far a logprob is moved each way. Defaults to 0.00001. */
  epsilon?: number | undefined;
  /** The error that is allowed, as a share of the gradient. Defaults to 0.001. */
  tolerance?: number | undefined;
  /** The most logprobs that are tried, spread over the batch. Each costs two runs of the loss. Defaults to 1,000. */
  maxChecks?: number | undefined;
}

const positive: Schema = { type: ["number"], exclusiveMinimum: 0 };
const OPTIONS: Schema = {
  type: ["object"],
  properties: { epsilon: positive, tolerance: positive, maxChecks: { type: ["integer"], minimum: 1 } },
};
const LOGPROBS: Schema = { type: ["array"], minItems: 1, items: { type: ["array"], items: { type: ["number"] } } };
/** Steps of this share never fall into a pattern, as even ones would on datums of equal length. */
const GOLDEN = (Math.sqrt(5) - 1) / 2;

/** Compares a loss's gradients with finite differences at the given logprobs, and throws at the first that is wrong. */
export async function checkGradients(
  loss: CustomLoss,
  logprobs: readonly Numbers[],
  options: CheckGradientsOptions = {},
): Promise<void> {
  if (typeof loss !== "function") throw invalid("checkGradients takes the loss function first, then the logprobs.");
  assertValid(LOGPROBS, logprobs, "logprobs");
  assertValid(OPTIONS, options, "options");
  const { epsilon = 1e-5, tolerance = 1e-3, maxChecks = 1000 } = options;
  const point = logprobs.map(toNumbers);
  const at = await evaluate(loss, point);
  const gradients = at.gradients.map(toNumbers);
  // The difference of two nearly equal losses keeps their rounding errors, whatever the size of the gradient.
  const noise = (100 * Number.EPSILON * Math.max(1, Math.abs(at.loss))) / epsilon;
  const cells = point.flatMap((row, i) => row.map((value, j) => ({ row, i, j, value })));
  const chosen =
    cells.length <= maxChecks
      ? cells
      : Array.from({ length: maxChecks }, (_, n) => cells[Math.floor(((n * GOLDEN) % 1) * cells.length)] ?? []).flat();

  for (const { row, i, j, value } of chosen) {
    const lossAt = async (moved: number): Promise<number> => {
      row[j] = moved;
      return (await evaluate(loss, point)).loss;
    };
    const slope = ((await lossAt(value + epsilon)) - (await lossAt(value - epsilon))) / (2 * epsilon);
    row[j] = value;
    const claimed = gradients[i]?.[j] ?? 0;
    if (Math.abs(slope - claimed) <= noise + tolerance * Math.max(Math.abs(slope), Math.abs(claimed))) continue;
    throw invalid(
      `gradients[${i}][${j}] is ${claimed}, but the loss changes at the rate ${Number(slope.toPrecision(6))} there. ` +
        "Fix the gradient, or try other logprobs if the loss has a corner at this one.",
    );
  }
}
