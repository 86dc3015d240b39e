import { safeLine } from "./safe.js";

export type Cell = string | number | boolean | null | undefined;

/** Each column's heading, and how to get its cell from a row. */
export type Columns<Row> = Readonly<Record<string, (row: Row) => Cell>>;

const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}\uff01-\uff60]/gu;
const widthOf = (text: string): number => [...text.replace(/[\p{Mn}\p{Cf}]/gu, "").replace(WIDE, "  ")].length;

const show = (cell: Cell): string => (typeof cell === "boolean" ? (cell ? "yes" : "no") : safeLine(`${cell ?? "-"}`));

/** Nothing is cut to fit the window, since ids and paths have to be copied whole. */
function align(rows: Cell[][], toRight: boolean[] = []): string {
  const texts = rows.map((row) => row.map(show));
  const widths: number[] = [];
  for (const row of texts) for (const [i, text] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, widthOf(text));
  const pad = (text: string, i: number): string => {
    const gap = " ".repeat((widths[i] ?? 0) - widthOf(text));
    return toRight[i] ? gap + text : text + gap;
  };
  return texts.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

export const cellsOf = <Row>(rows: readonly Row[], columns: Columns<Row>): Cell[][] =>
  rows.map((row) => Object.values(columns).map((cell) => cell(row)));

/** Rows under headings, with numbers to the right. */
export function table<Row>(rows: readonly Row[], columns: Columns<Row>): string {
  const [headings, cells] = [Object.keys(columns), cellsOf(rows, columns)];
  const numeric = headings.map((_, i) => cells.some((row) => typeof row[i] === "number"));
  return align([headings.map((heading) => heading.toUpperCase()), ...cells], numeric);
}

/** One thing's labels and values, a pair to a line. Values that are undefined are left out. */
export const fields = (values: Readonly<Record<string, Cell>>): string =>
  align(Object.entries(values).filter(([, value]) => value !== undefined));
