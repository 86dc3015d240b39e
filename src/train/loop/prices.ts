import { invalid } from "../../runtime/core/errors.js";
import type { Budget } from "./budget.js";
import type { Resolved } from "./params.js";

/** Gives the budget the prices of a model that the run uses. A `costBudget` cannot be kept without them. */
export async function loadPrices(
  params: Resolved,
  budget: Budget,
  model: string,
  _signal?: AbortSignal,
): Promise<void> {
  const prices = params.prices ?? budget.prices[model];
  if (prices) budget.prices[model] = prices;
  else if (params.costBudget !== undefined) {
    throw invalid(`costBudget needs the prices of ${model}, which are not known.`, {
      hint: "Give prices.",
      param: "costBudget",
    });
  }
}
