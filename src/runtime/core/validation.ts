import type { CallOptions, Numbers, Schema } from "../../generated/client.js";
import { invalid } from "./errors.js";
import { lowerCaseHeaders } from "./headers.js";
import { type Rules, resolve, rulesOf } from "./rules.js";

/**
 * A request is checked against every keyword, and may not have unknown fields. A reply needs only the
 * required fields and the right types: servers add fields, enum values and variants.
 */
type Mode = "request" | "reply";

/** Where a value breaks its schema, as in `.data[2]`, and how, as in `is missing`. */
interface Mismatch {
  at: string;
  problem: string;
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !isList(value);

export const isList = (value: unknown): value is readonly unknown[] | Numbers =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));

export type { Schema };
export { resolve };

export const STRING: Schema = { type: ["string"] };
/** A string that is not empty. */
export const TEXT: Schema = { type: ["string"], minLength: 1 };
export const FLAG: Schema = { type: ["boolean"] };
export const COUNT: Schema = { type: ["integer"], minimum: 0 };
export const POSITIVE: Schema = { type: ["integer"], minimum: 1 };
export const AMOUNT: Schema = { type: ["number"], minimum: 0 };
export const ABOVE_ZERO: Schema = { type: ["number"], exclusiveMinimum: 0 };
export const NUMBER: Schema = { type: ["number"] };
export const NUMBERS: Schema = { type: ["array"], items: NUMBER };
export const LIST: Schema = { type: ["array"] };
export const OBJECT: Schema = { type: ["object"] };
// JSON Schema cannot describe these two, so the validator recognizes the constants by identity.
export const FUNCTION: Schema = {};
const SIGNAL: Schema = {};

/** The schema of an object with these fields and no others. */
export const objectOf = (required: Record<string, Schema>, optional: Record<string, Schema> = {}): Schema => ({
  type: ["object"],
  properties: { ...required, ...optional },
  required: Object.keys(required),
});

/** Throws a `validation` error that names the field at fault, below `name`. `hints` has advice by `Mismatch.at`. */
export function assertValid(schema: Schema, value: unknown, name: string, hints?: Record<string, string>): void {
  const found = findMismatch(schema, value, "request");
  if (!found) return;
  const field = (name + found.at).replace(/^\./, "") || "params";
  const isOption = /^(signal|headers)$/.test(field) && !schema.properties?.[field];
  const hint = isOption ? `Pass it after the params, as in ({ … }, { ${field} }).` : hints?.[found.at];
  throw invalid(`${field} ${found.problem}.`, { param: field, hint });
}

export function findMismatch(given: Schema, value: unknown, mode: Mode, partial = false): Mismatch | undefined {
  const rules = rulesOf(given);
  const { schema } = rules;
  if (schema === FUNCTION) return typeof value === "function" ? undefined : mismatch("a function", describe(value));
  if (schema === SIGNAL) return isSignal(value) ? undefined : mismatch("an AbortSignal", describe(value));
  if (!fitsType(rules, value) || (mode === "request" && !fitsLimits(rules, value))) return unexpected(schema, value);
  let found: Mismatch | undefined;
  if (typeof value === "object" && value !== null)
    found = isList(value)
      ? inList(rules, value, mode)
      : inRecord(rules, value as Record<string, unknown>, mode, partial);
  for (let i = 0; !found && i < rules.parts.length; i++) found = findMismatch(rules.parts[i] ?? {}, value, mode, true);
  return found ?? (rules.branches && inUnion(schema, rules.branches, value, mode));
}

/** Not `instanceof`, because test runners and polyfills have an `AbortSignal` class of their own. */
const isSignal = (value: unknown): boolean => isRecord(value) && typeof value.throwIfAborted === "function";

function fitsType({ type }: Rules, value: unknown): boolean {
  if (!type) return true;
  if (typeof value === "number") return type.has("number") || (type.has("integer") && Number.isInteger(value));
  if (typeof value !== "object") return type.has(typeof value);
  // These have no fields of their own, and would pass for an empty object.
  if (value instanceof Promise || value instanceof Map || value instanceof Set) return false;
  return type.has(value === null ? "null" : isList(value) ? "array" : "object");
}

function fitsLimits(rules: Rules, value: unknown): boolean {
  if (rules.values && !rules.values.includes(value)) return false;
  if (typeof value === "number") {
    // NaN and the infinities fail these too. A reply may contain them, since a model can produce them.
    return value >= rules.minimum && value <= rules.maximum && value > rules.above && value < rules.below;
  }
  if (typeof value === "string")
    return value.length >= rules.minLength && value.length <= rules.maxLength && (rules.pattern?.test(value) ?? true);
  return !isList(value) || (value.length >= rules.minItems && value.length <= rules.maxItems);
}

function inList({ items }: Rules, list: ArrayLike<unknown>, mode: Mode): Mismatch | undefined {
  if (!items) return undefined;
  for (let i = countPlainNumbers(rulesOf(items), list); i < list.length; i++) {
    const item = list[i];
    const found = findMismatch(items, typeof item === "bigint" && !Array.isArray(list) ? Number(item) : item, mode);
    if (found) return { at: `[${i}]${found.at}`, problem: found.problem };
  }
  return undefined;
}

/**
 * The number of leading items that are certainly valid. This is the fast path for lists of a million tokens. There are
 * two loops because V8 optimizes a loop that sees few kinds of array.
 */
function countPlainNumbers({ type, isRange, minimum, maximum }: Rules, list: ArrayLike<unknown>): number {
  if (!isRange || !type) return 0;
  if (type.has("number")) return countFloats(list, minimum, maximum);
  return type.has("integer") ? countIntegers(list, minimum, maximum) : 0;
}

function countFloats(list: ArrayLike<unknown>, least: number, most: number): number {
  for (let i = 0; i < list.length; i++) {
    const item = list[i];
    if (typeof item !== "number" || !(item >= least && item <= most)) return i;
  }
  return list.length;
}

function countIntegers(list: ArrayLike<unknown>, least: number, most: number): number {
  for (let i = 0; i < list.length; i++) {
    const item = list[i];
    if (typeof item !== "number" || (item | 0) !== item || item < least || item > most) return i;
  }
  return list.length;
}

function inRecord(rules: Rules, record: Record<string, unknown>, mode: Mode, partial: boolean): Mismatch | undefined {
  const { fields, required, otherFields } = rules;
  for (const key of Object.keys(record)) {
    const value = record[key];
    if (value === undefined) continue;
    const known = fields.get(key);
    if (mode === "reply" && known && value === null && !required.includes(key)) continue;
    const field = known ?? otherFields;
    const found = field && findMismatch(field, value, mode);
    if (found) return { at: `.${key}${found.at}`, problem: found.problem };
    if (!field && rules.closed && mode === "request" && !partial)
      return { at: `.${key}`, problem: `is not a known field; ${suggest(key, [...fields.keys()])}` };
  }
  const missing = required.find((key) => record[key] === undefined);
  return missing === undefined ? undefined : { at: `.${missing}`, problem: "is missing" };
}

function inUnion({ oneOf }: Schema, all: readonly Schema[], value: unknown, mode: Mode): Mismatch | undefined {
  const tagged = all.filter((branch) => mayBe(rulesOf(branch), value));
  const only = tagged.length === 1 ? tagged[0] : undefined;
  if (only?.type) return findMismatch(only, value, mode);
  const typed = all.filter((branch) => fitsType(rulesOf(branch), value));
  if (typed.length === 0) return unexpected({ type: all.flatMap((branch) => branch.type ?? []) }, value);
  if (tagged.length === 0) {
    const tag = isRecord(value) ? value.type : undefined;
    if (mode === "reply" && typeof tag === "string") return undefined;
    return { ...unexpected({ enum: typed.map((branch) => rulesOf(branch).tag) }, tag), at: ".type" };
  }
  const mismatches = tagged.map((branch) => findMismatch(branch, value, mode));
  const fits = mismatches.filter((found) => !found).length;
  if (fits === 1 || (fits > 1 && (!oneOf || mode === "reply"))) return undefined;
  if (tagged.every((branch) => branch.required && !branch.type)) {
    const choices = tagged.map((branch) => branch.required?.join(" with ")).join(" or ");
    return { at: "", problem: `needs ${choices}${fits > 1 ? ", not both" : ""}` };
  }
  // The branch with the deepest mismatch is probably the one that was meant.
  const furthest = mismatches
    .filter(Boolean)
    .sort((a, b) => `${a?.at}`.localeCompare(`${b?.at}`, "en", { numeric: true }));
  return furthest.at(-1) ?? { at: "", problem: "fits more than one of its forms" };
}

const mayBe = (branch: Rules, value: unknown): boolean =>
  (branch.tag === undefined || !isRecord(value) || value.type === branch.tag) && fitsType(branch, value);

function unexpected(schema: Schema, value: unknown): Mismatch {
  if (value === undefined && !schema.enum) return { at: "", problem: "is missing" };
  const { type = schema.anyOf?.flatMap((branch) => branch.type ?? []) ?? [], pattern } = schema;
  const values = "const" in schema ? [schema.const] : schema.enum;
  const kinds = values?.map((allowed) => JSON.stringify(allowed)) ?? [...new Set(type)].map((name) => KINDS[name]);
  const limits = Object.entries(LIMITS).flatMap(([key, words]) =>
    key in schema ? [words.replace("N", String(Reflect.get(schema, key)))] : [],
  );
  if (pattern) limits.push(`matching ${pattern}`);
  const expected = values && values.length > 2 ? `one of ${kinds.join(", ")}` : kinds.join(" or ");
  // Where a name is expected, a short word is a misspelling of one, and is safe to show.
  const isName = values && typeof value === "string" && /^[\w-]{1,24}$/.test(value);
  return mismatch([expected, ...limits].join(", "), isName ? JSON.stringify(value) : describe(value));
}

const mismatch = (expected: string, got: string): Mismatch => ({ at: "", problem: `must be ${expected}; got ${got}` });

const KINDS = {
  string: "a string",
  number: "a finite number",
  integer: "a whole number",
  boolean: "true or false",
  null: "null",
  array: "a list",
  object: "an object",
};

const LIMITS = {
  minimum: "at least N",
  exclusiveMinimum: "above N",
  maximum: "at most N",
  exclusiveMaximum: "below N",
  minLength: "of length N or more",
  maxLength: "of length N or less",
  minItems: "of length N or more",
  maxItems: "of length N or less",
};

/** Text is not quoted, because it may be a prompt or a credential. */
function describe(value: unknown): string {
  if (typeof value === "string") return value ? "a string" : "an empty string";
  if (isList(value)) return value.length > 0 ? `a list of length ${value.length}` : "an empty list";
  if (value instanceof Promise) return "a promise (is an await missing?)";
  if (isRecord(value))
    return value instanceof Map || value instanceof Set ? `a ${value.constructor.name}` : "an object";
  if (typeof value === "function" || typeof value === "bigint") return `a ${typeof value}`;
  return value === undefined ? "undefined" : String(value);
}

/** The known name that differs only in letter case, underscores and hyphens. */
export function closest(name: string, known: readonly string[]): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[_-]/g, "");
  return known.find((candidate) => plain(candidate) === plain(name));
}

/** A suggestion for a mistyped name. */
export function suggest(name: string, known: readonly string[]): string {
  const close = closest(name, known);
  if (close) return `did you mean ${close}`;
  return known.length > 0 ? `the known ones are ${known.join(", ")}` : "there are none";
}

/** A copy in which every missing or null field has the default that the schema gives it. */
export function withDefaults<T extends object>(schema: Schema, value: T): T {
  const filled = Object.assign({}, value);
  for (const { name, fallback } of rulesOf(schema).defaults)
    Reflect.set(filled, name, Reflect.get(value, name) ?? fallback);
  return filled;
}

/** A request's schema as a method's params: without the fields that the client fills in, and with some of its own. */
export function paramsSchema(
  request: Schema,
  omitted: readonly string[],
  added: Record<string, Schema> = {},
  required: string[] = [],
): Schema {
  const kept = Object.entries(request.properties ?? {}).filter(([name]) => name !== "type" && !omitted.includes(name));
  return {
    type: ["object"],
    properties: { ...Object.fromEntries(kept), ...added },
    required: [...kept.map(([name]) => name).filter((name) => request.required?.includes(name)), ...required],
  };
}

/** The last argument of a call that can be aborted. */
export interface AbortOptions {
  /** Makes the call reject with the signal's reason. A training loop first finishes the steps that it has sent, and saves. */
  signal?: AbortSignal | undefined;
}

/** The schema of a last argument that takes a signal and these other options. */
export const optionsSchema = (others: Record<string, Schema> = {}): Schema =>
  objectOf({}, { signal: SIGNAL, ...others });

const [SIGNAL_OPTIONS, CALL_OPTIONS] = [optionsSchema(), optionsSchema({ headers: {} })];

/** Checks the last argument of a call, and copies it. By default it may hold `signal` and `headers`. */
export function captureOptions<Options extends object>(options: Options, schema: Schema = CALL_OPTIONS): Options {
  if (options instanceof AbortSignal)
    throw invalid("A signal goes inside the options: { signal }.", { param: "options" });
  if (typeof options === "string" && schema.properties?.headers)
    throw invalid("The params go in one object, and only { signal, headers } follows it.");
  assertValid(schema, options, "options");
  const { headers } = options as CallOptions;
  return headers === undefined ? { ...options } : { ...options, headers: lowerCaseHeaders(headers, invalid) };
}

/** Checks the last argument of a call and returns its signal. Throws the signal's reason if it has already aborted. */
export function signalOf(options: AbortOptions, schema: Schema = SIGNAL_OPTIONS): AbortSignal | undefined {
  const { signal } = captureOptions(options, schema);
  signal?.throwIfAborted();
  return signal;
}
