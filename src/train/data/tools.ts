import type { ChatTool, ChatToolCall } from "../../chat/index.js";
import { invalid } from "../../runtime/core/errors.js";
import { isRecord } from "../../runtime/core/validation.js";
import { Fields, fromJson, isBlank, itemsOf, plain, toJson, toText } from "./fields.js";

const DECLARATION = ["name", "description", "parameters", "strict"];

/** Tool declarations, with or without OpenAI's `function` wrapper. Their key order is kept, as models see it. */
export const toTools = (value: unknown, name: string): ChatTool[] =>
  itemsOf(value, name).map(([tool, at]) => {
    const members = Object.entries(unwrap(tool, at).inner).flatMap(([key, member]) => {
      const known = DECLARATION.find((name) => name === plain(key));
      if (member === null || plain(key) === "type") return [];
      return [[known ?? key, known === "parameters" ? fromJson(member, `${at}.parameters`) : member]];
    });
    const declared = JSON.parse(toJson(Object.fromEntries(members), at));
    if (typeof (declared.description ?? "") !== "string") throw invalid(`${at}.description must be text.`);
    if (!isRecord(declared.parameters ?? {})) throw invalid(`${at}.parameters must be a JSON Schema object.`);
    return { type: "function", function: declared };
  });

/** One call or a list of them. Arguments become JSON text without spacing, which keeps `1.0` and long integers. */
export function toCalls(value: unknown, name: string): ChatToolCall[] {
  const given = isBlank(value) ? [] : fromJson(value, name);
  return itemsOf(isRecord(given) ? [given] : given, name).map(([call, at]) => {
    const { outer, fields, name } = unwrap(call, at);
    const id = toText(...outer.take("id"));
    const [args, argsAt] = fields.take("arguments", "args", "parameters", "input");
    const text = isBlank(args) ? "{}" : typeof args === "string" ? args : toJson(args, argsAt);
    if (!isRecord(fromJson(text, argsAt))) throw invalid(`${argsAt} must be a JSON object, or text that holds one.`);
    return { ...(id && { id }), type: "function", function: { name, arguments: compact(text) } };
  });
}

function compact(json: string): string {
  let quoted = false;
  return json.replace(/\\.|"|\s+/g, (piece) => {
    if (piece === '"') quoted = !quoted;
    return quoted || piece === '"' ? piece : "";
  });
}

function unwrap(item: unknown, at: string): { outer: Fields; inner: object; fields: Fields; name: string } {
  if (!isRecord(item)) throw invalid(`${at} must be an object.`);
  const outer = new Fields(item, at);
  if (!["", "function", "toolcall"].includes(plain(toText(...outer.take("type"))))) {
    throw invalid(`${at}.type must be "function".`);
  }
  const [inner = item] = outer.take("function");
  if (!isRecord(inner)) throw invalid(`${at}.function must be an object that has the tool's name.`);
  const fields = new Fields(inner, inner === item ? at : `${at}.function`);
  const name = toText(...fields.take("name"));
  if (isBlank(name)) throw invalid(`${at} lacks the tool's name.`);
  return { outer, inner, fields, name };
}
