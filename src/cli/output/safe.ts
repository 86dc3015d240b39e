export { shellCommand } from "../../runtime/core/text.js";

/** Control characters, line and paragraph separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Text that a terminal shows and does not act on. Line breaks and tabs stay. */
export const safeText = (text: string): string =>
  text.replaceAll("\r\n", "\n").replace(UNSAFE, (found) => ("\n\t".includes(found) ? found : escaped(found)));

/** The same on one line, so that a value cannot pose as another row or column. */
export const safeLine = (text: string): string => safeText(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/** JSON that parses to the same value, with what `JSON.stringify` leaves unescaped escaped too. */
export const json = (value: unknown, indent = 2): string => safeText(JSON.stringify(value ?? null, null, indent));
