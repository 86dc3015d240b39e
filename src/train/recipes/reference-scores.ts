// DPO's reference is fixed, and the loss needs one number of it for each datum. So each row is scored once in a run.
import { referenceLogprobs } from "../datums/reference.js";
import { weightedSum } from "../datums/supervised.js";
import type { Charge } from "../loop/budget.js";
import type { Run } from "../loop/run.js";
import type { ReferenceModel } from "../loop/types.js";
import { allRows, scoringCharge, type UsableRows } from "./checked-data.js";
import type { Batch, RunData } from "./dataset.js";

type Part = Batch["part"];

/** Each datum's weighted sum of the reference's logprobs. */
export interface ReferenceScores {
  /** What scoring these rows costs, by default all of the part. Rows that have been scored cost nothing. */
  chargeFor(part: Part, rows?: readonly number[]): Charge;
  /** One score for each datum of the batch, in order. */
  scoresOf(batch: Batch, signal: AbortSignal): Promise<number[]>;
}

/** Returns a function from a row to its scores, which are NaN until they are set. It takes 8 bytes for each datum. */
function scoreTable(datums: readonly number[]): (row: number) => Float64Array {
  const starts = new Float64Array(datums.length + 1);
  for (const [row, count] of datums.entries()) starts[row + 1] = (starts[row] as number) + count;
  const scores = new Float64Array(starts.at(-1) as number).fill(Number.NaN);
  return (row) => scores.subarray(starts[row], starts[row + 1]);
}

export async function openReferenceScores(
  run: Run,
  data: RunData,
  reference: ReferenceModel | undefined,
): Promise<ReferenceScores> {
  const { sampler, model } = await run.openReference(reference);
  const tables = { data: scoreTable(data.data.datums), evalData: scoreTable(data.evalData?.datums ?? []) };
  const isMissing = (part: Part, row: number): boolean => tables[part](row).some(Number.isNaN);
  return {
    chargeFor(part, rows = allRows(data[part] as UsableRows)) {
      const missing = rows.filter((row) => isMissing(part, row));
      return { model, ...scoringCharge(data[part] as UsableRows, missing) };
    },
    async scoresOf({ part, rows, sides }, signal) {
      await Promise.all(
        rows.map(async (row, i) => {
          if (!isMissing(part, row)) return;
          const datums = sides[i]?.flat() ?? [];
          const logprobs = await referenceLogprobs(sampler, datums, { signal });
          tables[part](row).set(datums.map((datum, d) => weightedSum(logprobs[d] ?? [], datum.loss_fn_inputs.weights)));
        }),
      );
      return rows.flatMap((row) => Array.from(tables[part](row)));
    },
  };
}
