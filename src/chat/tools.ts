import { invalid } from "../runtime/core/errors.js";
import { isRecord, suggest } from "../runtime/core/validation.js";
import { parseJson, stringifyExactly } from "./json.js";
import type { ChatToolCall } from "./message-types.js";

/** A checked tool declaration: the `function` of a `ChatTool`, as plain JSON data. */
export interface Tool extends Record<string, unknown> {
  name: string;
  description?: string;
  parameters?: Record<string, unknown>;
}

/** A checked tool call. */
export interface Call {
  name: string;
  arguments: Map<string, unknown>;
  id?: string | undefined;
}

const POSITION = Symbol("position of a call");

/**
 * A call that knows its position among all the calls of its conversation, so that a format which numbers calls can
 * write an excerpt. It gets an id from that position too: some templates print ids, and random ones would make the
 * same conversation a different prompt every time.
 */
export const numberedCall = (position: number, called: ChatToolCall["function"]): ChatToolCall =>
  ({ id: callId(position), function: called, [POSITION]: position }) as ChatToolCall;

/** The position that `numberedCall` gave a call. */
export const positionOf = (call: object | undefined): number | undefined =>
  (call as { [POSITION]?: number } | undefined)?.[POSITION];

/** The id of a call that has none. Mistral's templates insist on nine characters. */
export const callId = (position: number): string => `call${String(position).padStart(5, "0")}`;

/** Checks the `tools` option. */
export const checkTools = (tools: unknown): Tool[] =>
  checkList(tools, "tools", (tool, at) => {
    const text = stringifyExactly(functionOf(tool, at));
    refuseOtherFields(tool, ["type", "function"], at, "tools");
    if (!text || !parseJson(text))
      throw invalid(`${at}.function cannot be written as JSON.`, { param: `${at}.function` });
    const members = Object.entries(JSON.parse(text)).filter(([, value]) => value !== null);
    const checked = Object.fromEntries(members);
    const { description = "", parameters = {} } = checked;
    if (typeof description !== "string")
      throw invalid(`${at}.function.description must be text.`, { param: `${at}.function.description` });
    if (!isRecord(parameters))
      throw invalid(`${at}.function.parameters must be a JSON Schema object.`, { param: `${at}.function.parameters` });
    return checked as Tool;
  });

/** Checks the `tool_calls` of a message. */
export const checkCalls = (calls: unknown, name: string): Call[] =>
  checkList(calls, name, (call, at) => {
    const called = functionOf(call, at);
    // OpenAI's client adds `index` to a streamed call.
    refuseOtherFields(call, ["id", "type", "function"], at, "calls", ["index"]);
    return { ...checkCalled(called, `${at}.function`), id: optionalText(call.id, `${at}.id`) || undefined };
  });

/** Checks the name and arguments of a call. */
export function checkCalled(called: unknown, at: string): Call {
  const { name, arguments: given } = checkNamed(called, at);
  // OpenAI's client adds `parsed_arguments`, which repeats `arguments`.
  refuseOtherFields(called as Record<string, unknown>, ["name", "arguments"], at, "calls", ["parsed_arguments"]);
  // APIs send an empty string for a call without arguments.
  const text = typeof given === "string" ? given.trim() || "{}" : stringifyExactly(given ?? {});
  const args = parseJson(text ?? "");
  if (args instanceof Map) return { name, arguments: args };
  throw invalid(`${at}.arguments must be a JSON object, or text that holds one.`, { param: `${at}.arguments` });
}

/** The call that a model wrote, if it has a name and its arguments are an object. */
export const asCall = (name: unknown, args: unknown): Call | undefined =>
  typeof name === "string" && name && args instanceof Map ? { name, arguments: args } : undefined;

/** The named sub-schemas of an object's JSON Schema. */
export const propertiesOf = (schema: Record<string, unknown> = {}): [string, Record<string, unknown>][] =>
  Object.entries(asSchema(schema.properties)).map(([name, property]) => [name, asSchema(property)]);

/** JSON Schema allows `true` in place of a schema, which says as little as `{}`. */
export const asSchema = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});

/** Text, or `""` for a field that is missing or null. */
export function optionalText(value: unknown, at: string): string {
  if (typeof (value ?? "") !== "string") throw invalid(`${at} must be text.`, { param: at });
  return (value ?? "") as string;
}

/**
 * Throws for a field that would otherwise be dropped silently. `kind` names such items, in the plural. `ignored` fields
 * are safe to drop.
 */
export function refuseOtherFields(
  item: Record<string, unknown>,
  known: string[],
  at: string,
  kind: string,
  ignored: string[] = [],
): void {
  for (const [field, value] of Object.entries(item)) {
    // Saved API responses are full of empty fields such as `audio: null`.
    const empty = (value ?? "") === "" || (Array.isArray(value) && value.length === 0);
    if (empty || known.includes(field) || ignored.includes(field)) continue;
    const param = `${at}.${field}`;
    throw invalid(`${param} is not a field that ${kind} can carry; ${suggest(field, known)}.`, { param });
  }
}

/** Maps a list of objects, which may be missing or null, naming each item for errors. */
export function checkList<T>(
  list: unknown,
  name: string,
  check: (item: Record<string, unknown>, at: string) => T,
): T[] {
  if (!Array.isArray(list ?? [])) throw invalid(`${name} must be a list.`, { param: name });
  return Array.from((list ?? []) as unknown[], (item, i) => {
    if (!isRecord(item)) throw invalid(`${name}[${i}] must be an object.`, { param: `${name}[${i}]` });
    return check(item, `${name}[${i}]`);
  });
}

function functionOf(item: Record<string, unknown>, at: string): Named {
  if ((item.type ?? "function") === "function") return checkNamed(item.function, `${at}.function`);
  throw invalid(`${at}.type must be "function".`, {
    hint: "Chat formats can write only function tools, whose arguments are JSON.",
    param: `${at}.type`,
  });
}

type Named = Record<string, unknown> & { name: string };

function checkNamed(value: unknown, at: string): Named {
  if (!isRecord(value)) throw invalid(`${at} must be an object that has the tool's name.`, { param: at });
  const { name } = value;
  if (typeof name !== "string" || !name) throw invalid(`${at}.name must be the tool's name.`, { param: `${at}.name` });
  return { ...value, name };
}
