import { hasStatus, invalid, misconfigured } from "../../runtime/core/errors.js";
import type { Dataset, DatasetRow, DatasetSource } from "../data/types.js";
import { SCORING_TOKENS } from "../datums/reference.js";
import { type DatasetSize, type RowRendering, renderRow, scan, withDataset } from "../datums/rows.js";
import { tokenCount } from "../datums/shift.js";
import type { SupervisedDatum } from "../datums/supervised.js";
import { runLoop } from "../loop/loop.js";
import type { Resolved } from "../loop/params.js";
import { openRenderer, type Recipe, type Run, type RunState, type Work } from "../loop/run.js";
import type { LoopParams, TrainingResult } from "../loop/types.js";

/** What the loops that learn from a dataset take. */
export interface DatasetLoopParams extends LoopParams {
  /** A `Dataset`, or whatever `loadDataset` takes. */
  data: DatasetSource;
  /** Held-out rows, which are evaluated and never trained on. */
  evalData?: DatasetSource | undefined;
  /** The most tokens in a datum's input. The model's context length limits it too, where the server states that. */
  maxLength?: number | undefined;
}

/** For each row, the datums of each of its sides. */
export type Batch = SupervisedDatum[][][];

/** What supervised training and DPO differ in. */
export interface Objective {
  step(batch: Batch, tokens: number): Promise<Omit<Work, "tokens">>;
  /** The tokens that an evaluation puts through a model, for datums of this total length and number. */
  evaluationCost(tokens: number, datums: number): number;
  /** Means over the batch, and what it counts for in the mean over all batches. */
  evaluate(batch: Batch): Promise<{ metrics: Record<string, number>; weight: number }>;
}

interface Rows {
  size: DatasetSize;
  datums: number;
  read(indices: number[]): Promise<Batch>;
}

type Params = Resolved<DatasetLoopParams & Pick<RowRendering, "trainOn">>;

const WRONG_KIND = {
  supervised: "This row has chosen and rejected replies, which are for DPO. Use trainDpo.",
  dpo: "This row has no chosen and rejected replies, which DPO needs. Use trainSupervised.",
};

export function trainOnDataset(
  params: Params,
  settings: { kind: keyof typeof WRONG_KIND; [name: string]: unknown },
  signal: AbortSignal | undefined,
  objectiveOf: (run: Run) => Promise<Objective>,
): Promise<TrainingResult> {
  const identity = (dataset?: Dataset) => dataset && { rows: dataset.length, fingerprint: dataset.fingerprint };
  const start = (data: Dataset, heldOut?: Dataset): Promise<TrainingResult> => {
    let checked: CheckedData | undefined;
    return runLoop(params, { ...settings, data: identity(data), evalData: identity(heldOut) }, signal, async (run) => {
      // A run that has loaded its model again keeps the rows that it has checked.
      checked ??= await checkData(run, params, settings.kind, data, heldOut);
      const objective = await objectiveOf(run);
      await run.directory.update({ rendered: checked.rendered });
      return recipeOf(run, objective, checked);
    });
  };
  const { data, evalData } = params;
  return withDataset(data, signal, (dataset) =>
    evalData === undefined ? start(dataset) : withDataset(evalData, signal, (heldOut) => start(dataset, heldOut)),
  );
}

interface CheckedData {
  rows: Rows;
  heldOut: Rows | undefined;
  rendered: RunState["rendered"];
}

async function checkData(
  run: Run,
  params: Params,
  kind: keyof typeof WRONG_KIND,
  data: Dataset,
  evalData: Dataset | undefined,
): Promise<CheckedData> {
  const began = run.directory.state.rendered;
  const maxLength = began ? began.maxLength : await lengthLimit(run, kind === "dpo");
  const rendering = { ...params, tokenizer: undefined, maxLength, renderer: await openRenderer(run) };
  const render = (row: DatasetRow): ReturnType<typeof renderRow> => {
    if ("chosen" in row !== (kind === "dpo")) throw invalid(WRONG_KIND[kind]);
    return renderRow(row, rendering);
  };
  const rows = await usableRows(data, "data", render, run.signal);
  const heldOut = evalData && (await usableRows(evalData, "evalData", render, run.signal));
  const { tokens } = rows.size;
  if (began && began.tokens !== tokens) {
    throw misconfigured(
      `The run in ${params.directory} cannot be resumed, because its data came to ${began.tokens} tokens and now comes to ${tokens}. The tokenizer or its chat template has changed.`,
      { hint: "Change that back, or choose another directory." },
    );
  }
  return { rows, heldOut, rendered: { maxLength, tokens } };
}

/** A row that the model cannot take would stop the run at the same step on every resume, so it is found beforehand. */
async function lengthLimit({ params, signal }: Run, scored: boolean): Promise<number | undefined> {
  const listed = await params.service.rest.getServerCapabilities({}, { signal }).catch((error: unknown) => {
    // Not every server has the list. Any other failure may pass, and the limit is stored for the whole run.
    if (!hasStatus(error, 404, 405, 501)) throw error;
  });
  const context = listed?.supported_models.find(
    ({ model_name }) => model_name === params.base_model,
  )?.max_context_length;
  return context ? Math.min(params.maxLength ?? Infinity, context - (scored ? SCORING_TOKENS : 0)) : params.maxLength;
}

/** Checks every row. Only their indices are kept, and a batch is rendered again when its turn comes. */
async function usableRows(
  dataset: Dataset,
  name: string,
  render: (row: DatasetRow) => ReturnType<typeof renderRow>,
  signal: AbortSignal | undefined,
): Promise<Rows> {
  const kept = new Uint32Array(dataset.length);
  let [count, datums] = [0, 0];
  const size = await scan(dataset, render, signal, (index, { length }) => {
    kept[count++] = index;
    datums += length;
  });
  if (count === 0)
    throw invalid(`${name} has no rows to use${size.overlongRows ? ": all are over the length limit" : ""}.`);
  const read = async (indices: number[]): Promise<Batch> =>
    (await dataset.read(indices.map((i) => kept[i] as number))).map((row) => render(row).sides);
  return { size, datums, read };
}

function recipeOf({ params, budget, signal }: Run, objective: Objective, { rows, heldOut }: CheckedData): Recipe {
  async function evaluate({ size, datums, read }: Rows): Promise<Record<string, number>> {
    await budget.spend(objective.evaluationCost(size.tokens, datums), signal);
    const totals: Record<string, number> = {};
    let whole = 0;
    for (let start = 0; start < size.rows; start += params.batchSize) {
      signal.throwIfAborted();
      const indices = Array.from({ length: Math.min(params.batchSize, size.rows - start) }, (_, i) => start + i);
      const { metrics, weight } = await objective.evaluate(await read(indices));
      for (const [name, value] of Object.entries(metrics)) totals[name] = (totals[name] ?? 0) + weight * value;
      whole += weight;
    }
    return Object.fromEntries(Object.entries(totals).map(([name, total]) => [name, total / whole]));
  }

  return {
    length: rows.size.rows,
    dataset: rows.size,
    async prepare(indices) {
      const batch = await rows.read(indices);
      const tokens = tokenCount(batch.flat(2));
      return { tokens, ...(await objective.step(batch, tokens)) };
    },
    evaluate: heldOut && (() => evaluate(heldOut)),
  };
}
