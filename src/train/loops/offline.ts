import { invalid, misconfigured } from "../../runtime/errors.js";
import type { Dataset, DatasetRow, DatasetSource } from "../data/types.js";
import { SCORING_TOKENS } from "../datums/reference.js";
import { tokenCount } from "../datums/shift.js";
import type { SupervisedDatum } from "../datums/supervised.js";
import type { Resolved } from "./params.js";
import { type DatasetSize, type RowRendering, renderRow, scan, withDataset } from "./rows.js";
import { type Recipe, type Run, runLoop, type Work } from "./run.js";
import type { LoopParams, TrainingResult } from "./types.js";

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
  /** The tokens that a step and an evaluation put through a model, for datums of this length and number. */
  cost(pass: "step" | "eval", tokens: number, datums: number): number;
  step(batch: Batch): Promise<Omit<Work, "tokens">>;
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
  const start = (data: Dataset, heldOut?: Dataset): Promise<TrainingResult> =>
    runLoop(params, { ...settings, data: identity(data), evalData: identity(heldOut) }, signal, async (run) => {
      const began = run.directory.state.rendered;
      const maxLength = began ? began.maxLength : await lengthLimit(run, settings.kind === "dpo");
      const rendering = { ...params, maxLength, renderer: await run.renderer() };
      const render = (row: DatasetRow): ReturnType<typeof renderRow> => {
        if ("chosen" in row !== (settings.kind === "dpo")) throw invalid(WRONG_KIND[settings.kind]);
        return renderRow(row, rendering);
      };
      const rows = await usableRows(data, "data", render, signal);
      const evalRows = heldOut && (await usableRows(heldOut, "evalData", render, signal));
      const { tokens } = rows.size;
      if (began && began.tokens !== tokens) {
        throw misconfigured(
          `The run in ${params.directory} cannot be resumed, because its data came to ${began.tokens} tokens and now comes to ${tokens}. The tokenizer or its chat template has changed. Change that back, or choose another directory.`,
        );
      }
      const objective = await objectiveOf(run);
      await run.directory.update({ rendered: { maxLength, tokens } });
      return recipeOf(run, objective, rows, evalRows);
    });
  const { data, evalData } = params;
  return withDataset(data, signal, (dataset) =>
    evalData === undefined ? start(dataset) : withDataset(evalData, signal, (heldOut) => start(dataset, heldOut)),
  );
}

/** A row that the model cannot take would stop the run at the same step on every resume, so it is found beforehand. */
async function lengthLimit({ params, signal }: Run, scored: boolean): Promise<number | undefined> {
  // Not every server has the list, or this figure in it.
  const listed = await params.service.rest.getServerCapabilities({}, { signal }).catch(() => undefined);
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

function recipeOf({ params, budget, signal }: Run, objective: Objective, rows: Rows, heldOut?: Rows): Recipe {
  async function evaluate({ size, datums, read }: Rows): Promise<Record<string, number>> {
    await budget.spend(objective.cost("eval", size.tokens, datums));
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
      const datums = batch.flat(2);
      const tokens = tokenCount(datums);
      signal.throwIfAborted();
      await budget.spend(objective.cost("step", tokens, datums.length));
      return { tokens, ...(await objective.step(batch)) };
    },
    evaluate: heldOut && (() => evaluate(heldOut)),
  };
}
