// Chat templates are run by Python when a model is trained, so its rules for text are part of each format.
import { membersOf, writeJson } from "./json.js";

// Unlike JavaScript's, this has U+001C to U+001F and U+0085, and lacks U+FEFF.
const WHITESPACE =
  " \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a" +
  "\u2028\u2029\u202f\u205f\u3000";

/** Python's `str.lstrip`. */
export function lstrip(text: string, characters = WHITESPACE): string {
  let start = 0;
  while (start < text.length && characters.includes(text.charAt(start))) start++;
  return text.slice(start);
}

/** Python's `str.rstrip`. */
export function rstrip(text: string, characters = WHITESPACE): string {
  let end = text.length;
  while (end > 0 && characters.includes(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

/** Python's `str.strip`. */
export const strip = (text: string, characters?: string): string => lstrip(rstrip(text, characters), characters);

/** Python's `str`, for JSON data. */
export const str = (value: unknown): string => (typeof value === "string" ? value : repr(value));

function repr(value: unknown): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  if (typeof value === "string") {
    if (value.includes("'") && !value.includes('"')) return JSON.stringify(value);
    return `'${JSON.stringify(value).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
  }
  const members = membersOf(value)?.map(([key, item]) => `${repr(key)}: ${repr(item)}`);
  return members ? `{${members.join(", ")}}` : writeJson(value);
}
