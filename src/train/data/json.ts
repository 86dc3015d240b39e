import { isRecord } from "../../runtime/schema.js";
import { type Entry, MAX_ROW_LENGTH, type Place, TOO_LONG, unreadable } from "./entry.js";
import { whyNotJson } from "./fields.js";
import { hasShape } from "./rows.js";

const STRING_STOP = /["\\\n]/g;
/** What may stand between rows. Joined files bring their byte-order marks along, and DOS ends a file with 0x1A. */
const FILLER = /[\s,\x1a\x1e]/;

/**
 * Finds where the rows of JSON Lines, of JSON arrays and of indented objects begin and end, and leaves the parsing of
 * each to `JSON.parse`. So an array streams as well as lines do, and every row has a line number.
 */
export async function* readJson(file: string, chunks: AsyncIterable<string>): AsyncGenerator<Entry> {
  let line = 1;
  /** The line on which the enclosing array or its last row began, or 0 outside one. */
  let arrayLine = 0;
  let count = 0;
  /** The row being read. One that is `broken` has lost its structure, and lasts until a line begins with a brace. */
  let row: (Place & { text: string; depth: number; broken: boolean; tooLong: boolean }) | undefined;
  let [quoted, escaped, atLineStart, last] = [false, false, true, ""];

  for await (const chunk of chunks) {
    let start = 0;
    for (let i = 0; i < chunk.length; i++) {
      if (quoted && !escaped) {
        STRING_STOP.lastIndex = i;
        if (!STRING_STOP.test(chunk)) break;
        i = STRING_STOP.lastIndex - 1;
      }
      const character = chunk[i] as string;
      const opensLine = atLineStart;
      atLineStart = character === "\n";
      if (atLineStart) line++;

      if (row && !arrayLine && opensLine && character === "{" && (row.broken || !"[,:".includes(last))) {
        yield* parse(row, row.text + chunk.slice(start, i), row.tooLong);
        row = undefined;
      }
      if (!row) {
        if (FILLER.test(character)) continue;
        if (character === (arrayLine ? "]" : "[")) {
          arrayLine = arrayLine ? 0 : line;
          continue;
        }
        count++;
        row = { line, item: line === arrayLine ? count : 0, text: "", depth: 0, broken: false, tooLong: false };
        [start, arrayLine] = [i, arrayLine && line];
      }

      let ended = false;
      if (row.broken) continue;
      if (quoted && atLineStart) {
        if (arrayLine) throw unreadable(file, line - 1, "A string is not closed. Write a line break in it as \\n.");
        [row.broken, quoted, escaped] = [true, false, false];
      } else if (escaped) escaped = false;
      else if (quoted) [escaped, quoted] = [character === "\\", character !== '"'];
      else if (row.depth === 0 && (arrayLine ? ",]".includes(character) : atLineStart)) {
        // Something that is not an object ends here, and this character is not part of it.
        if (character === "]") arrayLine = 0;
        yield* parse(row, row.text + chunk.slice(start, i), row.tooLong);
        row = undefined;
      } else if (row.depth === 0 && !arrayLine && (i > start || row.text)) continue;
      else if (character === '"') quoted = row.depth > 0 || arrayLine > 0;
      else if (character === "{" || character === "[") row.depth++;
      else if (character === "}" || character === "]") ended = row.depth > 0 && --row.depth === 0;
      if (character > " ") last = character;
      if (row && ended) {
        yield* parse(row, row.text + chunk.slice(start, i + 1), row.tooLong);
        row = undefined;
      }
    }
    if (!row) continue;
    row.text += chunk.slice(start);
    if (row.text.length <= MAX_ROW_LENGTH) continue;
    // Said at once, so that a file with no end to its first row is not read to the last byte.
    if (arrayLine) throw unreadable(file, row.line, `${TOO_LONG} Is a bracket or a quote not closed?`);
    if (!row.tooLong) yield { line: row.line, item: 0, problem: TOO_LONG };
    [row.text, row.tooLong] = ["", true];
  }
  if (arrayLine) throw unreadable(file, row?.line ?? line, "The file ends before its array does. Was it cut short?");
  if (row) yield* parse(row, row.text, row.tooLong);
}

function* parse({ line, item }: Place, text: string, reported = false): Generator<Entry> {
  if (reported) return;
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    // A line that was cut after a comma runs on into the next ones, which may be good rows.
    const [first = "", ...others] = text.split(/(?<=\n)(?=\{)/);
    const runsOn = others.length > 0 && /^\{.*\S/.test(first);
    yield { line, item, problem: `The row is not valid JSON: ${whyNotJson(text, error)}` };
    if (!runsOn) return;
    let at = line + first.split("\n").length - 1;
    for (const other of others) {
      yield* parse({ line: at, item: 0 }, other);
      at += other.split("\n").length - 1;
    }
    return;
  }
  const rows = unwrap(value);
  if (rows) yield* rows.map((value, i) => ({ line, item: i + 1, value }));
  else yield { line, item, value };
}

/** The rows in an object such as `{ "data": [ … ] }`. With two such lists, say train and test, none is picked. */
function unwrap(value: unknown): unknown[] | undefined {
  if (!isRecord(value) || hasShape(Object.keys(value))) return undefined;
  const lists = Object.values(value).filter(
    (list): list is unknown[] => Array.isArray(list) && isRecord(list[0]) && hasShape(Object.keys(list[0])),
  );
  return lists.length === 1 ? lists[0] : undefined;
}
