import { safeText } from "./safe.js";
import { type Cell, type Columns, cellsOf } from "./table.js";

const NUMBER = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i;
/** Where spreadsheets split at semicolons or tabs, a cell may begin in the middle of a field, quotes or not. */
const FORMULA = /(^|[;\t\n])(?=[ "]*[=+\-@＝＋－＠])/g;

function field(cell: Cell): string {
  const given = safeText(`${cell ?? ""}`);
  const text = NUMBER.test(given) ? given : given.replace(FORMULA, "$1'");
  return /[",;\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers stay numbers. */
export const csv = <Row>(rows: readonly Row[], columns: Columns<Row>): string =>
  [Object.keys(columns), ...cellsOf(rows, columns)].map((row) => `${row.map(field).join(",")}\n`).join("");
