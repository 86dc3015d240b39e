import { createRenderer, formatForModel, type Renderer } from "../../chat/index.js";
import type { Tokenizer } from "../../index.js";
import { invalid, reword, TinkerError } from "../../runtime/core/errors.js";
import { tokenizerFor } from "../../runtime/tokenizer/index.js";
import type { ColumnsAdvice, MarkupAdvice } from "../../train/data/reading.js";
import { planRow } from "../../train/datums/rows.js";
import { type Dataset, type DatasetRow, loadDataset } from "../../train/index.js";
import { localTokenizer } from "../clients.js";
import type { Context } from "../context.js";
import { shellCommand } from "../output/safe.js";
import { counted } from "../output/units.js";
import { asUsage } from "../parse.js";
import type { Kind, RowOptions } from "./options.js";

const SKIPS_SHOWN = 10;

const WRONG_KIND = {
  sft: "This row has chosen and rejected replies, so it is for tinkex train dpo.",
  dpo: "This row has no chosen and rejected replies, so it is for tinkex train sft.",
};

interface Rendering {
  tokenizer: Tokenizer;
  renderer: Renderer;
}

export const kindOf = (row: DatasetRow): Kind => ("chosen" in row ? "dpo" : "sft");

/** How messages name the files of one dataset. */
export const nameOf = ([first, ...others]: readonly string[]): string =>
  others.length > 0 ? `${first} and ${others.length} more` : String(first);

export async function openRenderer(context: Context, options: RowOptions): Promise<Rendering> {
  const { model, chatFormat } = options;
  const loading = { signal: context.io.signal, onProgress: context.progress.transfer };
  const tokenizer = (await localTokenizer(context, options)) ?? (await tokenizerFor(model, loading));
  const renderer = chatFormat
    ? asUsage(() => createRenderer(chatFormat, tokenizer, { model }))
    : createRenderer(formatForModel(model), tokenizer, { model });
  return { tokenizer, renderer };
}

/**
 * Loads rows of one kind, by default that of the first, and names the first few skipped rows on stderr. Given a
 * `rendering`, `--skip-bad-rows` also covers what the chat format cannot write.
 */
export async function loadRows(
  context: Context,
  files: readonly string[],
  { skipBadRows, trainOn, column, markup }: RowOptions,
  { kind, rendering }: { kind?: Kind; rendering: Rendering | undefined },
): Promise<Dataset> {
  let [rows, skipped] = [0, 0];
  return loadDataset(files, {
    signal: context.io.signal,
    columns: column,
    markup,
    skipBadRows,
    check(row) {
      kind ??= kindOf(row);
      if (kindOf(row) !== kind) throw invalid(WRONG_KIND[kind] + (rows > 0 ? " Those above it are not." : ""));
      if (skipBadRows && rendering) planRow(row, { ...rendering, trainOn });
      if (++rows % 100 === 0) context.progress.update(`Reading ${nameOf(files)}: ${counted(rows, "row")}`);
    },
    onSkip({ location, reason }) {
      if (++skipped <= SKIPS_SHOWN) context.note(`Skipped ${location}: ${reason}`);
    },
  }).catch((error: unknown) => {
    throw withDataFlags(error, rows > 0);
  });
}

/**
 * Rewrites the hint of an error from `loadDataset` or `loadProblems` for the command line. Skipping is suggested only
 * `afterGoodRows`, because it does not help where the whole file may be wrong.
 */
export function withDataFlags(error: unknown, afterGoodRows = false): unknown {
  if (!(error instanceof TinkerError)) return error;
  let { hint } = error;
  if (error.param === "columns" && error.data) {
    const { advice, example } = error.data as ColumnsAdvice;
    const flags = Object.entries(example).flatMap(([field, column]) => ["--column", `${field}=${column ?? ""}`]);
    hint = `${advice}, as in: ${shellCommand(...flags)}`;
  } else if (error.param === "markup" && error.data) {
    hint = `${(error.data as MarkupAdvice).fix} To train on it as ordinary text, add --markup text.`;
  }
  // Only a bad row's error has another of ours as its cause.
  const isBadRow = error.cause instanceof TinkerError;
  const skip =
    isBadRow && (afterGoodRows || error.param === "markup") && "To leave out such rows, add --skip-bad-rows.";
  return reword(error, error.problem, {
    hint: (error.param === "columns" ? [skip, hint] : [hint, skip]).filter(Boolean).join(" ") || undefined,
  });
}
