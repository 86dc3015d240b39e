// DPO's reference is fixed, and the loss needs one number of it for each datum. So each row is scored once in a run.
import { open } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { Semaphore } from "../../runtime/core/waitlist.js";
import { scoreTargets } from "../datums/reference.js";
import { type CompactDatum, tokenCount } from "../datums/shift.js";
import { weightedSum } from "../datums/supervised.js";
import type { Charge } from "../loop/budget.js";
import type { Run } from "../loop/run.js";
import type { ReferenceModel } from "../loop/types.js";
import { allRows, scoringCharge, type UsableRows } from "./checked-data.js";
import type { Batch, RunData } from "./dataset.js";

type Part = Batch["part"];
type Table = (row: number) => Float64Array;

/** The first line is the digest of the data. Each other is a row's part, its position and its scores, as JSON. */
const FILE = "reference-scores.jsonl";
const MAX_TOKENS_IN_FLIGHT = 1_000_000;

/** Each datum's weighted sum of the reference's logprobs. */
export interface ReferenceScores {
  /** What scoring these rows costs, by default all of the part. Rows that have been scored cost nothing. */
  chargeFor(part: Part, rows?: readonly number[]): Charge;
  /** One score for each datum of the batch, in order. */
  scoresOf(batch: Batch, signal: AbortSignal): Promise<number[]>;
}

/** Returns a function from a row to its scores, which are NaN until they are set. It takes 8 bytes for each datum. */
function scoreTable(datums: readonly number[]): Table {
  const starts = new Float64Array(datums.length + 1);
  for (const [row, count] of datums.entries()) starts[row + 1] = (starts[row] as number) + count;
  const scores = new Float64Array(starts.at(-1) as number).fill(Number.NaN);
  return (row) => scores.subarray(starts[row], starts[row + 1]);
}

/** Fills the tables from the run's directory, and says whether the file there is about this data. */
async function readScores(run: Run, heading: string, tables: Record<Part, Table>): Promise<boolean> {
  let isCurrent = false;
  try {
    const file = await open(join(run.params.directory, FILE));
    try {
      for await (const line of file.readLines()) {
        if (isCurrent) readLine(line, tables);
        else if (line === heading) isCurrent = true;
        else break;
      }
    } finally {
      await file.close();
    }
  } catch {
    // Rows whose scores are missing or cannot be read are scored again.
  }
  return isCurrent;
}

function readLine(line: string, tables: Record<Part, Table>): void {
  try {
    const [part, row, scores]: [Part, number, number[]] = JSON.parse(line);
    const slots = tables[part](row);
    if (scores.length === slots.length && scores.every(Number.isFinite)) slots.set(scores);
  } catch {
    // A process that is killed can leave half a line. That row is scored again.
  }
}

export async function openReferenceScores(
  run: Run,
  data: RunData,
  reference: ReferenceModel | undefined,
): Promise<ReferenceScores> {
  const { sampler, model } = await run.openReference(reference);
  const tables = { data: scoreTable(data.data.datums), evalData: scoreTable(data.evalData?.datums ?? []) };
  const heading = JSON.stringify({ digest: data.digest });
  if (!(await readScores(run, heading, tables))) await run.directory.write(FILE, heading, "replace");
  const isMissing = (part: Part, row: number): boolean => tables[part](row).some(Number.isNaN);
  // A request holds its tokens and their logprobs in plain lists, so only so many of them are under way at once.
  const inFlight = new Semaphore(MAX_TOKENS_IN_FLIGHT);
  const turns = new Semaphore(1);
  const score = (datum: CompactDatum, signal: AbortSignal): Promise<number> =>
    inFlight.spend(tokenCount([datum]), signal, async () => {
      // Encoding a whole batch of requests in one turn of the event loop would block it.
      await turns.spend(1, signal, () => setImmediate());
      return weightedSum(await scoreTargets(sampler, datum, signal), datum.loss_fn_inputs.weights);
    });
  return {
    chargeFor(part, rows = allRows(data[part] as UsableRows)) {
      const missing = rows.filter((row) => isMissing(part, row));
      return { model, ...scoringCharge(data[part] as UsableRows, missing) };
    },
    async scoresOf({ part, rows, sides }, signal) {
      const lines = await Promise.all(
        rows.map(async (row, i) => {
          if (!isMissing(part, row)) return "";
          const scores = await Promise.all((sides[i] ?? []).flat().map((datum) => score(datum, signal)));
          tables[part](row).set(scores);
          // The line break comes first, so that half a line does not spoil the one after it.
          return `\n${JSON.stringify([part, row, scores])}`;
        }),
      );
      if (lines.some(Boolean)) await run.directory.write(FILE, lines.join(""), "append");
      return rows.flatMap((row) => Array.from(tables[part](row)));
    },
  };
}
