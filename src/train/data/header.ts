import { CsvError, parse } from "csv-parse/sync";
import { isBlank } from "./fields.js";
import { hasShape } from "./rows.js";

const DELIMITERS = [",", "\t", ";", "|"];
/** How far down a header is looked for. */
const TITLE_LINES = 30;

/** A table's header, and what it shows of how the table is written. */
export interface Header {
  line: number;
  /** Where it begins in the text. */
  offset: number;
  delimiter: string;
  columns: string[];
  /** Whether its cells have spaces around them, as in `prompt, completion`. Then those in rows mean nothing either. */
  padded: boolean;
}

/** The first line that names the columns of a row. That settles the delimiter too, which counting could get wrong. */
export function findHeader(head: string): Header | undefined {
  const lines = head.split("\n", TITLE_LINES);
  const declared = /^"?sep=(.)/i.exec(head)?.[1];
  const found = lines.flatMap((text, i): Header[] => {
    const offset = lines.slice(0, i).reduce((sum, { length }) => sum + length + 1, 0);
    return [...(declared ? [declared] : []), ...DELIMITERS].flatMap((delimiter) => {
      const cells = split(text, delimiter);
      if (!hasShape(cells)) return [];
      const names = cells.slice(0, cells.findLastIndex((cell) => !isBlank(cell)) + 1);
      const padded = text.includes(`${delimiter} `) && text.split(delimiter).slice(1, names.length).every(isPadded);
      return [{ line: i + 1, offset, delimiter, columns: names, padded }];
    });
  });
  // A title such as "Conversations" would pass for the header of one column.
  return found.find(({ columns }) => columns.length > 1) ?? found[0];
}

const isPadded = (cell: string): boolean => cell.startsWith(" ");

function split(line: string, delimiter: string): string[] {
  try {
    return parse(line, { delimiter, trim: true, relax_quotes: true })[0] ?? [];
  } catch (error) {
    // Each line is tried with each delimiter, and one that does not parse is not the header.
    if (error instanceof CsvError) return [];
    throw error;
  }
}
