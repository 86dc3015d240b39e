import { isDeepStrictEqual } from "node:util";
import type { Tokenizer } from "../../index.js";
import { invalid, misconfigured, reword, TinkerError } from "../../runtime/core/errors.js";
import { FLAG, FUNCTION, OBJECT, POSITIVE } from "../../runtime/core/validation.js";
import { holdOut } from "../data/holdout.js";
import { loadDataset } from "../data/load.js";
import type { Dataset, DatasetRow, DatasetSource, LoadDatasetOptions } from "../data/types.js";
import { SCORING_TOKENS } from "../datums/reference.js";
import { type DatasetSize, type RowRendering, renderRow, scan } from "../datums/rows.js";
import type { SupervisedDatum } from "../datums/supervised.js";
import type { Charge } from "../loop/budget.js";
import { runLoop } from "../loop/loop.js";
import type { Resolved } from "../loop/params.js";
import type { BuiltInRecipe, Run, RunState } from "../loop/run.js";
import type { LoopParams, Metrics, PreparedStep, TrainingResult } from "../loop/types.js";
import type { Change } from "../run/record.js";

/** What the loops that learn from a dataset take. */
export interface DatasetLoopParams
  extends LoopParams,
    Pick<LoadDatasetOptions, "columns" | "map" | "markup" | "skipBadRows"> {
  /** A `Dataset`, or whatever `loadDataset` takes. */
  data: DatasetSource;
  /** Held-out rows, which are evaluated and never trained on. */
  evalData?: DatasetSource | undefined;
  /** Holds out this many rows of `data`, picked by the seed, in place of `evalData`. */
  holdout?: number | undefined;
  /** The most tokens in a datum's input. The model's context length limits it too, where the server states that. */
  maxLength?: number | undefined;
}

export const DATASET_PARAMS = {
  evalData: {},
  holdout: POSITIVE,
  columns: OBJECT,
  map: FUNCTION,
  markup: {},
  skipBadRows: FLAG,
};

/** For each row, the datums of each of its sides. */
export type Batch = SupervisedDatum[][][];

/** What supervised training and DPO differ in. */
export interface Objective {
  step(batch: Batch, signal: AbortSignal): PreparedStep | Promise<PreparedStep>;
  /** What an evaluation costs, for datums of this total length and number. */
  evaluationCharges(tokens: number, datums: number): Charge[];
  /** Means over the batch, and what it counts for in the mean over all batches. */
  evaluate(batch: Batch, signal: AbortSignal): Promise<{ metrics: Metrics; weight: number }>;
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

export async function trainOnDataset(
  params: Params,
  settings: { kind: keyof typeof WRONG_KIND; [name: string]: unknown },
  signal: AbortSignal | undefined,
  objectiveOf: (run: Run) => Objective | Promise<Objective>,
): Promise<TrainingResult> {
  const { holdout, seed } = params;
  if (holdout && params.evalData !== undefined) throw invalid("Give holdout or evalData, not both.");
  await using whole = await open(params.data, params, signal);
  await using apart = params.evalData === undefined ? undefined : await open(params.evalData, params, signal);
  const [data, heldOut] = holdout ? holdOut(whole, holdout, seed) : [whole, apart];
  const identity = (dataset?: Dataset) => dataset && { rows: dataset.length, fingerprint: dataset.fingerprint };

  let checked: CheckedData | undefined;
  return await runLoop(
    params,
    { ...settings, data: identity(data), evalData: identity(heldOut) },
    signal,
    async (run) => {
      warnAboutUnusedData(run, { data: whole, evalData: apart });
      // A run that has loaded its model again keeps the rows that it has checked.
      checked ??= await checkData(run, params, settings.kind, data, heldOut);
      const objective = await objectiveOf(run);
      await run.directory.update({ rendered: checked.rendered });
      return recipeOf(run, objective, checked);
    },
  ).catch((error: unknown) => {
    throw explainCorrections(error, [...(whole.corrections ?? []), ...(apart?.corrections ?? [])]);
  });
}

/** A dataset that the caller has loaded stays open afterwards. */
async function open(source: DatasetSource, params: Params, signal: AbortSignal | undefined): Promise<Dataset> {
  const { columns, map, markup, skipBadRows } = params;
  const options = { columns, map, markup, skipBadRows };
  if (typeof source !== "object" || !source || !("fingerprint" in source))
    return loadDataset(source, { ...options, signal });
  const [param] = Object.entries(options).find(([, value]) => value !== undefined) ?? [];
  if (param) throw invalid(`${param} has no effect on a loaded dataset.`, { hint: "Pass it to loadDataset.", param });
  return Object.create(source, { [Symbol.asyncDispose]: { value: async () => {} } });
}

function warnAboutUnusedData({ progress }: Run, datasets: Record<string, Dataset | undefined>): void {
  for (const [name, dataset] of Object.entries(datasets)) {
    const what = name === "data" ? "training data" : "held-out data";
    const warn = (message: string): void => progress.warn(0, "ignored_data", message, message);
    if (dataset?.ignoredFields.length)
      warn(`Fields of the ${what} that are not used: ${dataset.ignoredFields.join(", ")}`);
    if (dataset?.skipped) warn(`Bad rows of the ${what} that were left out: ${dataset.skipped}`);
  }
}

/** A run that began on a file which an earlier release misread has another fingerprint, although the file is the same. */
function explainCorrections(error: unknown, corrections: readonly string[]): unknown {
  if (!(error instanceof TinkerError) || error.reason !== "settings_changed" || corrections.length === 0) return error;
  if (!(error.data as Change[]).some(({ param }) => param.endsWith(".fingerprint"))) return error;
  return reword(error, error.problem, {
    hint: `If the data is unchanged, the run began when tinkex misread it: ${[...new Set(corrections)].join("; ")}. Start again in another directory. To keep what it has learned, start from the checkpoint that its run.json names.`,
  });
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
  const began = run.directory.checkpoint && run.directory.state.rendered;
  const maxLength = began ? began.maxLength : await lengthLimit(run, kind === "dpo");
  const rendering = { ...params, maxLength, renderer: await run.renderer(), tokenizer: await tokenizerIfAny(run) };
  const render = (row: DatasetRow): ReturnType<typeof renderRow> => {
    if ("chosen" in row !== (kind === "dpo")) throw invalid(WRONG_KIND[kind]);
    const rendered = renderRow(row, rendering);
    const [chosen, rejected] = rendered.sides;
    if (rendered.wasOverlong && rejected && isDeepStrictEqual(chosen, rejected)) {
      const message =
        "Some pairs differ only after the length limit, so once they are cut they teach nothing. Raise maxLength.";
      run.progress.warn(0, "no_update", message, "cut");
    }
    return rendered;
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

/** With a renderer of the user's own, only plain text rows need a tokenizer, and they report its absence. */
const tokenizerIfAny = (run: Run): Promise<Tokenizer | undefined> =>
  run.tokenizer().catch((error: unknown) => {
    if (run.params.tokenizer || !(error instanceof TinkerError && error.code === "tokenizer")) throw error;
    return undefined;
  });

/** A row that the model cannot take would stop the run at the same step on every resume, so it is found beforehand. */
async function lengthLimit({ params, signal }: Run, scored: boolean): Promise<number | undefined> {
  const listed = await params.service.rest.getServerCapabilities({}, { signal }).catch((error: unknown) => {
    // Not every server has the list. Any other failure may pass, and the limit is stored for the whole run.
    if (!(error instanceof TinkerError && error.reason === "route_missing")) throw error;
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

function recipeOf({ params, budget }: Run, objective: Objective, { rows, heldOut }: CheckedData): BuiltInRecipe {
  async function evaluate({ size, datums, read }: Rows, signal: AbortSignal): Promise<Metrics> {
    await budget.spend(objective.evaluationCharges(size.tokens, datums), signal);
    const totals: Metrics = {};
    let whole = 0;
    for (let start = 0; start < size.rows; start += params.batchSize) {
      signal.throwIfAborted();
      const indices = Array.from({ length: Math.min(params.batchSize, size.rows - start) }, (_, i) => start + i);
      const { metrics, weight } = await objective.evaluate(await read(indices), signal);
      for (const [name, value] of Object.entries(metrics)) totals[name] = (totals[name] ?? 0) + weight * value;
      whole += weight;
    }
    return Object.fromEntries(Object.entries(totals).map(([name, total]) => [name, total / whole]));
  }

  return {
    length: rows.size.rows,
    dataset: rows.size,
    prepare: async (indices, { signal }) => objective.step(await rows.read(indices), signal),
    evaluate: heldOut && (({ signal }) => evaluate(heldOut, signal)),
  };
}
