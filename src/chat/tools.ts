import { invalid } from "../runtime/core/errors.js";
import { isRecord, suggest } from "../runtime/core/validation.js";
import { parseJson, stringifyExactly } from "./json.js";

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

/** Checks the `tools` option. */
export const checkTools = (tools: unknown): Tool[] =>
  checkList(tools, "tools", (tool, at) => {
    const text = stringifyExactly(functionOf(tool, at));
    refuseOtherFields(tool, ["type", "function"], at, "tools");
    if (!text || !parseJson(text)) throw invalid(`${at}.function cannot be written as JSON.`);
    const members = Object.entries(JSON.parse(text)).filter(([, value]) => value !== null);
    const checked = Object.fromEntries(members);
    const { description = "", parameters = {} } = checked;
    if (typeof description !== "string") throw invalid(`${at}.function.description must be text.`);
    if (!isRecord(parameters)) throw invalid(`${at}.function.parameters must be a JSON Schema object.`);
    return checked as Tool;
  });

/** Checks the `tool_calls` of a message. */
export const checkCalls = (calls: unknown, name: string): Call[] =>
  checkList(calls, name, (call, at) => {
    const called = functionOf(call, at);
    // OpenAI's client adds `index` to a streamed call and `parsed_arguments` to a parsed one. Neither says anything new.
    refuseOtherFields(call, ["id", "type", "function", "index"], at, "calls");
    refuseOtherFields(called, ["name", "arguments", "parsed_arguments"], `${at}.function`, "calls");
    const { name, arguments: given } = called;
    // APIs send an empty string for a call without arguments.
    const text = typeof given === "string" ? given.trim() || "{}" : stringifyExactly(given ?? {});
    const args = parseJson(text ?? "");
    if (!(args instanceof Map))
      throw invalid(`${at}.function.arguments must be a JSON object, or text that holds one.`);
    return { name, arguments: args, id: optionalText(call.id, `${at}.id`) || undefined };
  });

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
  if (typeof (value ?? "") !== "string") throw invalid(`${at} must be text.`);
  return (value ?? "") as string;
}

/** Throws for a field that would otherwise be left out without a word. `kind` names such items, in the plural. */
export function refuseOtherFields(item: Record<string, unknown>, known: string[], at: string, kind: string): void {
  for (const [field, value] of Object.entries(item)) {
    // Saved API responses are full of fields such as `refusal: null`, which say nothing.
    const empty = (value ?? "") === "" || (Array.isArray(value) && value.length === 0);
    if (empty || known.includes(field)) continue;
    throw invalid(`${at}.${field} is not a field that ${kind} can carry; ${suggest(field, known)}.`);
  }
}

/** Maps a list of objects, which may be missing or null, naming each item for errors. */
export function checkList<T>(
  list: unknown,
  name: string,
  check: (item: Record<string, unknown>, at: string) => T,
): T[] {
  if (!Array.isArray(list ?? [])) throw invalid(`${name} must be a list.`);
  return Array.from((list ?? []) as unknown[], (item, i) => {
    if (!isRecord(item)) throw invalid(`${name}[${i}] must be an object.`);
    return check(item, `${name}[${i}]`);
  });
}

function functionOf(item: Record<string, unknown>, at: string): Record<string, unknown> & { name: string } {
  if ((item.type ?? "function") !== "function") throw invalid(`${at}.type must be "function".`);
  if (!isRecord(item.function)) throw invalid(`${at}.function must be an object that has the tool's name.`);
  const { name } = item.function;
  if (typeof name !== "string" || !name) throw invalid(`${at}.function.name must be the tool's name.`);
  return { ...item.function, name };
}
