import { invalid, type TinkerError } from "../../runtime/core/errors.js";

/** The most characters in a row. It bounds memory, also where a quote or a bracket is never closed. */
export const MAX_ROW_LENGTH = 16_000_000;

export const TOO_LONG = "The row is longer than the limit of 16 million characters.";

/** Where a row starts. `item` counts rows from 1, where a line does not tell them apart. 0 stands for none. */
export interface Place {
  line: number;
  item: number;
}

/** What a reader found: a raw row, or the reason why there is none. */
export type Entry = Place & ({ value: unknown } | { problem: string });

export const locate = (file: string, { line, item }: Place): string =>
  line === 0 ? `row ${item}` : `${file}:${line}${item ? ` (row ${item})` : ""}`;

/** Errors quote bits of the data and end up on terminals, so control characters are spelled out. */
export const printable = (text: string): string =>
  text.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);

/** A fault after which no further row can be trusted, so it cannot be skipped. */
export const unreadable = (file: string, line: number, reason: string): TinkerError =>
  invalid(printable(`${file}:${line}: ${reason}`));
