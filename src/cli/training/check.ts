import { formatForModel } from "../../chat/index.js";
import { CONTEXT_LENGTH } from "../../local/model/limits.js";
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import { renderRow, scan } from "../../train/datums/rows.js";
import type { DatasetRow } from "../../train/index.js";
import type { Context } from "../context.js";
import { Failure, UsageError } from "../errors.js";
import { fields } from "../output/table.js";
import { counted } from "../output/units.js";
import { hasColour, highlight, stretchesOf } from "./example.js";
import type { CheckOptions } from "./options.js";
import { kindOf, loadRows, nameOf, openRenderer } from "./rows.js";

const number = (value: number): string => value.toLocaleString("en-US");

/** Renders every row with the code that the training loops use, so the counts are those of one epoch. */
export async function check(context: Context, files: string[], options: CheckOptions): Promise<void> {
  const { model, trainOn, maxLength, overlong, chatFormat = formatForModel(model) } = options;
  const { tokenizer, renderer } = await openRenderer(context, options);
  const file = nameOf(files);
  await using dataset = await loadRows(context, files, options, { rendering: { tokenizer, renderer } });
  if (dataset.skipped > 0) context.note(`Skipped ${counted(dataset.skipped, "bad row")} of ${file} in all.`);
  if (dataset.ignoredFields.length > 0) {
    context.note(`Fields of ${file} that are not used: ${dataset.ignoredFields.join(", ")}`);
  }
  let shown = options.example && options.example - 1;
  if (shown && shown >= dataset.length) {
    throw new UsageError(`--example is ${options.example}, and ${file} has ${counted(dataset.length, "row")}.`);
  }
  const render = (row: DatasetRow) => renderRow(row, { renderer, tokenizer, trainOn, maxLength, overlong });
  const size = await scan(dataset, render, context.io.signal, (index) => {
    shown ??= index;
    context.progress.update(`Counting tokens in ${file}`, index + 1, dataset.length);
  });
  if (size.rows === 0 || shown === undefined) throw new Failure(`Every row of ${file} is over --max-length.`);
  if (model === TINY_MODEL && Math.min(size.longest, maxLength ?? Infinity) > CONTEXT_LENGTH) {
    context.note(
      `warning: ${model} reads ${number(CONTEXT_LENGTH)} tokens at most. To train it, add --overlong skip or truncate.`,
    );
  }

  const [row] = (await dataset.read([shown])) as [DatasetRow];
  const labels = kindOf(row) === "dpo" ? ["chosen", "rejected"] : ["text" in row ? "text" : "conversation"];
  const sequences = render(row).sides.flatMap((datums, i) =>
    datums.map((datum) => ({ side: labels[i], stretches: stretchesOf(datum, tokenizer) })),
  );
  const location = dataset.locate(shown);
  const report = {
    rows: size.rows,
    tokens: size.tokens,
    trained_tokens: size.trainedTokens,
    longest: size.longest,
    overlong_rows: size.overlongRows,
    skipped_rows: dataset.skipped,
    kind: kindOf(row),
    chat_format: chatFormat,
    ignored_fields: dataset.ignoredFields,
    fingerprint: dataset.fingerprint,
    example: { location, sequences },
  };
  const summary = fields({
    Rows: `${number(size.rows)}, for tinkex train ${report.kind}`,
    "Bad rows": dataset.skipped ? `${number(dataset.skipped)}, left out` : undefined,
    "Overlong rows": size.overlongRows
      ? `${number(size.overlongRows)}, ${overlong === "skip" ? "left out" : "cut"}`
      : undefined,
    Tokens: number(size.tokens),
    "Trained tokens": `${number(size.trainedTokens)} (${Math.round((100 * size.trainedTokens) / size.tokens)}%)`,
    "Longest example": counted(size.longest, "token"),
    "Chat format": chatFormat,
  });
  context.result(report, summary);
  if (context.options.format === "json") return;
  if (sequences.length === 0) context.print(`\n${location} is left out, because it is over --max-length.`);
  for (const [i, { side, stretches }] of sequences.entries()) {
    const part = report.kind === "dpo" ? `, ${side}` : sequences.length > 1 ? `, ${i + 1} of ${sequences.length}` : "";
    context.print(`\n${location}${part}, with trained tokens in ⟦ ⟧:\n`);
    // Past `print`, which would spell out the colours. `highlight` has made the text safe.
    context.io.stdout.write(`${highlight(stretches, hasColour(context.io.stdout))}\n`);
  }
  if (sequences.some(({ stretches }) => stretches.some(({ kind }) => kind === "typed"))) {
    context.print("\n⟪typed: …⟫ is text that spells a marker. The model sees ordinary tokens there, not the marker.");
  }
}
