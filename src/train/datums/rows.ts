import { setImmediate } from "node:timers/promises";
import type { Renderer } from "../../chat/index.js";
import { ModelInput, TinkerError, type Tokenizer } from "../../index.js";
import { invalid, reword } from "../../runtime/core/errors.js";
import { type AbortOptions, assertValid, objectOf, type Schema, signalOf } from "../../runtime/core/validation.js";
import { loadDataset } from "../data/load.js";
import type { Dataset, DatasetRow, DatasetSource } from "../data/types.js";
import { sum } from "../sums.js";
import { LENGTH_LIMIT, type LengthLimit, limitLength } from "./length.js";
import { preferencePair } from "./preference.js";
import { tokenCount } from "./shift.js";
import { type SupervisedDatum, supervisedDatum } from "./supervised.js";

/** The size of one epoch over a dataset. */
export interface DatasetSize {
  /** The rows that are trained on. */
  rows: number;
  /** The length of their datums: each example less its last token, which is only a target. An epoch costs this many. */
  tokens: number;
  /** The targets that have a weight. The usage meter's `trainedTokens` is another count: it grows by `tokens`. */
  trainedTokens: number;
  /** The rows over `maxLength`, which were left out or cut. */
  overlongRows: number;
  /** The length of the longest datum, before any cut. */
  longest: number;
}

/** How rows become datums. */
export interface RowRendering extends LengthLimit {
  /** From `createRenderer`, for the model that is to be trained. */
  renderer: Renderer;
  /** Encodes plain `{ text }` rows, which have no chat format. Other rows do not need it. */
  tokenizer?: Tokenizer | undefined;
  /** Which assistant messages of a conversation are trained. Defaults to `all`. */
  trainOn?: "all" | "last" | undefined;
}

export const TRAIN_ON: Schema = { enum: ["all", "last"] };
const MEASURE = objectOf(
  { data: {}, renderer: { type: ["object"] } },
  { tokenizer: { type: ["object"] }, trainOn: TRAIN_ON, ...LENGTH_LIMIT },
);

/** A conversation has one side and a preference row two. A row that is left out has none. */
export function renderRow(
  row: DatasetRow,
  { renderer, tokenizer, trainOn = "all", maxLength, overlong }: RowRendering,
): { sides: SupervisedDatum[][]; wasOverlong: boolean; longest: number } {
  const whole: SupervisedDatum[][] =
    "chosen" in row
      ? Object.values(preferencePair(renderer, row))
      : "text" in row
        ? [[textDatum(row.text, tokenizer)]]
        : [renderer.examples(row.messages, { tools: row.tools, trainOn }).map(supervisedDatum)];
  const limited = whole.map((side) => limitLength(side, { maxLength, overlong }));
  const sides = limited.map(({ datums }) => datums);
  return {
    sides: sides.every((side) => side.length > 0) ? sides : [],
    wasOverlong: limited.some((side) => side.wasOverlong),
    longest: Math.max(...whole.flat().map((datum) => tokenCount([datum]))),
  };
}

/** A whole document with the model's start and end tokens. As in a message, a marker in the text stays text. */
function textDatum(text: string, tokenizer: Tokenizer | undefined): SupervisedDatum {
  if (!tokenizer) {
    throw invalid("A row of plain text needs a tokenizer.", {
      hint: "Pass the model's tokenizer.",
      param: "tokenizer",
    });
  }
  const splitAddedTokens = [...tokenizer.addedTokens.keys()].filter(isMarker);
  const tokens = tokenizer.encode(text, { splitSpecialTokens: true, splitAddedTokens });
  const end = tokenizer.addedTokens.get(tokenizer.specialTokens.eos_token ?? "")?.id;
  if (end !== undefined && tokens.at(-1) !== end) tokens.push(end);
  return supervisedDatum({ model_input: ModelInput.fromTokens(tokens), weights: tokens.map(() => 1) });
}

/** Whether an added token gives text a structure, as opposed to being a word or a run of spaces. */
export const isMarker = (token: string): boolean => /^(<.+>|\[.+\])$/.test(token);

/** Renders every row once, and calls `onKept` for those that are trained on. An error names its row. */
export async function scan(
  dataset: Dataset,
  render: (row: DatasetRow) => ReturnType<typeof renderRow>,
  signal: AbortSignal | undefined,
  onKept?: (index: number, datums: SupervisedDatum[]) => void,
): Promise<DatasetSize> {
  const size = { rows: 0, tokens: 0, trainedTokens: 0, overlongRows: 0, longest: 0 };
  let index = 0;
  for await (const row of dataset) {
    // Signals and the session's heartbeats need the event loop.
    if (index % 64 === 0) await setImmediate();
    signal?.throwIfAborted();
    try {
      const { sides, wasOverlong, longest } = render(row);
      const datums = sides.flat();
      size.rows += Number(datums.length > 0);
      size.tokens += tokenCount(datums);
      size.trainedTokens += sum(datums.map((datum) => datum.loss_fn_inputs.weights.filter(Boolean).length));
      size.overlongRows += Number(wasOverlong);
      size.longest = Math.max(size.longest, longest);
      if (datums.length > 0) onKept?.(index, datums);
    } catch (error) {
      throw error instanceof TinkerError ? reword(error, `${dataset.locate(index)}: ${error.problem}`) : error;
    }
    index++;
  }
  return size;
}

/** Calls `use` with a dataset, and closes it afterwards if it was loaded here. */
export async function withDataset<T>(
  source: DatasetSource,
  signal: AbortSignal | undefined,
  use: (dataset: Dataset) => Promise<T>,
): Promise<T> {
  if (typeof source === "object" && source && "fingerprint" in source) return use(source as Dataset);
  const dataset = await loadDataset(source, { signal });
  return use(dataset).finally(() => dataset.close());
}

/** Counts what an epoch would train on, without a server. It throws for a row that cannot be rendered, and names it. */
export async function measureDataset(
  params: RowRendering & { data: DatasetSource },
  options: AbortOptions = {},
): Promise<DatasetSize> {
  assertValid(MEASURE, params, "");
  if (!params.renderer.examples) throw invalid("renderer must come from createRenderer.");
  const signal = signalOf(options);
  return withDataset(params.data, signal, (dataset) => scan(dataset, (row) => renderRow(row, params), signal));
}
