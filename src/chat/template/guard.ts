// A template returns one string, so whatever could spell a marker is disguised on the way in and restored afterwards.
import { membersOf } from "../json.js";
import { escapePattern } from "../markup.js";

/** A noncharacter. Followed by four hex digits, it stands for that code unit. */
export const ESCAPE = "\ufdd0";

/** Returns a function that disguises the strings in JSON data, keys included. */
export function createGuard(markers: Iterable<string>): (value: unknown) => unknown {
  // Every `<` is hidden, not only whole markers, because a template may join two halves of one.
  const starts = [...markers].map((marker) => {
    const first = escapePattern(marker.charAt(0));
    return /^[\w\s]/.test(marker) ? `${first}(?=${escapePattern(marker.slice(1))})` : first;
  });
  const pattern = new RegExp([ESCAPE, ...new Set(starts)].join("|"), "g");
  const guard = (value: unknown): unknown => {
    if (typeof value === "string") return value.replace(pattern, (unit) => ESCAPE + hex(unit));
    if (Array.isArray(value)) return value.map(guard);
    const members = membersOf(value);
    return members ? new Map(members.map(([key, item]) => [guard(key), guard(item)])) : value;
  };
  return guard;
}

/** Restores disguised text. */
export const unguard = (text: string): string =>
  text.replace(/\ufdd0([\da-f]{4})/gi, (_, code: string) => String.fromCharCode(Number.parseInt(code, 16)));

/** A UTF-16 code unit as four hex digits. */
export const hex = (unit: string): string => unit.charCodeAt(0).toString(16).padStart(4, "0");
