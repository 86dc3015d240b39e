import { invalid } from "../errors.js";
import { isList, isRecord } from "../schema.js";

/** `JSON.stringify` writes NaN as null and a typed array as an object, so both are dealt with first. */
export const encodeJson = (value: unknown): Uint8Array => Buffer.from(JSON.stringify(plain(value, "", 0)));

/** A deep copy as plain data, for keeping what a caller may go on to change. */
export const copyOf = <T>(value: T): T => plain(value, "", 0) as T;

function plain(value: unknown, at: string, depth: number): unknown {
  if (depth > 100) throw invalid(`${at.slice(1, 60)}... contains itself, or is nested too deeply.`);
  if (typeof value === "number" || typeof value === "bigint") {
    const number = Number(value);
    if (typeof value === "number" ? Number.isFinite(number) : Number.isSafeInteger(number)) return number;
    throw invalid(`${at.slice(1)} is ${value}, which JSON cannot carry.`);
  }
  if (isList(value)) {
    const items: unknown[] = [];
    for (let i = 0; i < value.length; i++) {
      const item = value[i];
      items.push(Number.isFinite(item) ? item : plain(item, `${at}[${i}]`, depth + 1));
    }
    return items;
  }
  if (!isRecord(value) || typeof value.toJSON === "function") return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, plain(field, `${at}.${key}`, depth + 1)]),
  );
}
