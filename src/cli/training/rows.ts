import { createRenderer, formatForModel, type Renderer } from "../../chat/index.js";
import type { Tokenizer } from "../../index.js";
import { invalid, reword, TinkerError } from "../../runtime/core/errors.js";
import { tokenizerFor } from "../../runtime/tokenizer/index.js";
import { renderRow } from "../../train/datums/rows.js";
import { type Dataset, type DatasetRow, loadDataset } from "../../train/index.js";
import type { Context } from "../context.js";
import { counted } from "../output/units.js";
import { asUsage } from "../parse.js";
import { localTokenizer, suggestTokenizerFlag } from "../tokenizer.js";
import type { Kind, RowOptions } from "./options.js";

const SKIPS_SHOWN = 10;

const WRONG_KIND = {
  sft: "This row has chosen and rejected replies, so it is for tinkex train dpo.",
  dpo: "This row has no chosen and rejected replies, so it is for tinkex train sft.",
};

export const kindOf = (row: DatasetRow): Kind => ("chosen" in row ? "dpo" : "sft");

export async function openRenderer(
  context: Context,
  options: RowOptions,
): Promise<{ tokenizer: Tokenizer; renderer: Renderer }> {
  const { model, chatFormat } = options;
  const loading = { signal: context.io.signal, onProgress: context.progress.transfer };
  const tokenizer =
    (await localTokenizer(context, options)) ?? (await tokenizerFor(model, loading).catch(suggestTokenizerFlag));
  const renderer = chatFormat
    ? asUsage(() => createRenderer(chatFormat, tokenizer))
    : createRenderer(formatForModel(model), tokenizer);
  return { tokenizer, renderer };
}

/**
 * Loads rows of one kind, by default that of the first, and says on stderr what is left out. Given a `renderer`,
 * `--skip-bad-rows` also covers what the chat format cannot write.
 */
export async function loadRows(
  context: Context,
  file: string,
  { skipBadRows, trainOn }: RowOptions,
  { kind, renderer }: { kind?: Kind; renderer: Renderer | undefined },
): Promise<Dataset> {
  let [rows, skipped] = [0, 0];
  const dataset = await loadDataset(file, {
    signal: context.io.signal,
    skipBadRows,
    check(row) {
      kind ??= kindOf(row);
      if (kindOf(row) !== kind) throw invalid(WRONG_KIND[kind] + (rows > 0 ? " Those above it are not." : ""));
      if (skipBadRows && renderer) renderRow(row, { renderer, trainOn });
      if (++rows % 100 === 0) context.progress.update(`Reading ${file}: ${counted(rows, "row")}`);
    },
    onSkip({ location, reason }) {
      if (++skipped <= SKIPS_SHOWN) context.note(`Skipped ${location}: ${reason}`);
    },
  }).catch((error: unknown) => {
    // Only a bad row's error has another as its cause. The hint is no help where the whole file may be wrong.
    const skippable = error instanceof TinkerError && error.cause instanceof TinkerError && rows > 0;
    throw skippable ? reword(error, `${error.problem} To leave out such rows, add --skip-bad-rows.`) : error;
  });
  if (skipped > 0) context.note(`Skipped ${counted(skipped, "bad row")} of ${file} in all.`);
  if (dataset.ignoredFields.length > 0)
    context.note(`Fields of ${file} that are not used: ${dataset.ignoredFields.join(", ")}`);
  return dataset;
}
