import { Parser } from "csv-parse";
import { invalid, messageOf } from "../../runtime/core/errors.js";
import { type Entry, MAX_ROW_LENGTH, TOO_LONG, unreadable } from "./entry.js";
import { fromJson, isBlank, plain } from "./fields.js";
import type { Header } from "./header.js";
import { isKnown } from "./rows.js";
import { countLines } from "./text.js";

const QUOTING = 'Put the whole cell in quotes, and write each quote inside it as "".';
const MESSAGE_LIST = /^\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:/i;
const HAS_ROLE = /["'](role|from)["']\s*:\s*["']\s*(user|human|assistant|gpt|system)\s*["']/i;
const SHEET_ERROR = /^#(NAME\?|VALUE!|REF!|DIV\/0!|N\/A|ERROR!)$/;

interface Parsed {
  record: string[];
  raw: string;
}

/** The rows below a header, as objects keyed by its columns. */
export async function* readCsv(file: string, chunks: AsyncIterable<string>, header: Header): AsyncGenerator<Entry> {
  const keys = distinct(header.columns);
  const ready: Parsed[] = [];
  const parser = new Parser({
    delimiter: header.delimiter,
    record_delimiter: "\n",
    trim: header.padded,
    // Both are checked row by row, so that one bad row can be skipped.
    relax_column_count: true,
    relax_quotes: true,
    raw: true,
    on_record: (parsed) => void ready.push(parsed as unknown as Parsed),
  });
  // The callbacks of `write` and `end` are given the same error.
  parser.on("error", () => {});
  let [line, toSkip, unfinished] = [header.line, header.offset, 0];

  async function* feed(text?: string): AsyncGenerator<Entry> {
    const error = await new Promise((done) => (text === undefined ? parser.end(done) : parser.write(text, done)));
    unfinished = ready.length > 0 ? 0 : unfinished + (text?.length ?? 0);
    for (const parsed of ready.splice(0)) {
      const place = { line, item: 0 };
      line += parsed.record.reduce((sum, cell) => sum + countLines(cell), 1);
      if (isFiller(parsed.record, keys)) continue;
      yield { ...place, ...toEntry(parsed, keys, header.delimiter) };
    }
    if (error) throw unreadable(file, line, `A quote in this row is not closed, or text follows it. ${QUOTING}`);
    if (unfinished > MAX_ROW_LENGTH) throw unreadable(file, line, `${TOO_LONG} Is a quote not closed?`);
  }

  for await (const chunk of chunks) {
    if (toSkip < chunk.length) yield* feed(chunk.slice(toSkip));
    toSkip = Math.max(0, toSkip - chunk.length);
  }
  yield* feed();
}

/** A blank row, the header again as in joined files, or the fence of a code block that was copied from a page. */
const isFiller = (cells: string[], keys: string[]): boolean =>
  cells.every(isBlank) ||
  (cells.length === 1 && cells[0] === "```") ||
  keys.every((key, i) => (cells[i] ?? "").length < 100 && plain(key) === plain(cells[i] || `column ${i + 1}`));

/** Spaces keep columns of one name apart, and mean nothing in a key, so a row can say whether their values differ. */
function distinct(columns: string[]): string[] {
  const seen = new Map<string, number>();
  return columns.map((column, i) => {
    seen.set(column, (seen.get(column) ?? -1) + 1);
    return column ? column + " ".repeat(seen.get(column) ?? 0) : `column ${i + 1}`;
  });
}

function toEntry({ record, raw }: Parsed, keys: string[], delimiter: string): { value: unknown } | { problem: string } {
  if (record.some((cell) => isMisquoted(cell, raw, delimiter))) {
    return { problem: `A cell begins with a quote, but does not end with the one that closes it. ${QUOTING}` };
  }
  if (!record.slice(keys.length).every(isBlank)) {
    const remedy = `Put quotes around a cell that holds ${JSON.stringify(delimiter)}.`;
    return { problem: `The row has ${record.length} cells, and the header has ${keys.length}. ${remedy}` };
  }
  try {
    return { value: Object.fromEntries(keys.map((key, i) => [key, toValue(record[i] ?? "", key)])) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

/** A quote in the middle of a bare cell is just text. A stray one at its start may have swallowed other cells. */
function isMisquoted(cell: string, raw: string, delimiter: string): boolean {
  if (!cell.startsWith('"') || raw.includes(`"${cell.replaceAll('"', '""')}"`)) return false;
  // Many programs write TSV with no quoting at all.
  return delimiter !== "\t" || /[\t\n]/.test(cell) || !raw.includes(cell);
}

function toValue(cell: string, key: string): unknown {
  if (SHEET_ERROR.test(cell) && isKnown(key))
    throw invalid(`${key} is ${cell}, a spreadsheet's error in place of text.`);
  return MESSAGE_LIST.test(cell) && HAS_ROLE.test(cell) && isKnown(key) ? fromJson(cell, key) : cell;
}
