import { isRecord } from "../../../runtime/core/validation.js";
import { Fields, itemsOf, plain } from "../fields.js";
import { base64Part, callPart, dataPart, inner, type PartReader, textOf } from "./part.js";

/** The parts of Google's Gemini API, in camel case or snake case. */
export const readGeminiPart: PartReader = (part, { type }) => {
  if (type) return undefined;
  if (part.peek("thought") === true) return [{ kind: "reasoning", text: textOf(part, "text") }];
  if (part.has("functioncall")) {
    const call = inner(part, "functioncall");
    return [callPart(textOf(call, "id"), textOf(call, "name"), call.take("args")[0])];
  }
  if (part.has("functionresponse")) {
    const result = inner(part, "functionresponse");
    const content = [dataPart(...result.take("response"))];
    return [{ kind: "result", id: textOf(result, "id"), name: textOf(result, "name"), content }];
  }
  if (!part.has("inlinedata") && !part.has("filedata")) return undefined;
  const media = inner(part, "inlinedata", "filedata");
  if (!/^(image\/|$)/.test(textOf(media, "mimetype"))) return undefined;
  return [media.has("data") ? base64Part(media.peek("data")) : { kind: "image", source: textOf(media, "fileuri") }];
};

/** Turns a request's `contents`, `systemInstruction` and `functionDeclarations` into `messages`, `system` and `tools`. */
export function fromGeminiRow(row: Record<string, unknown>): Record<string, unknown> {
  const { contents } = row;
  if (!Array.isArray(contents) || !contents.some((content) => isRecord(content) && "parts" in content)) return row;
  const members = Object.entries(row).map(([key, value]) => {
    if (key === "contents") return ["messages", contents.map((turn) => ({ ...turn, role: turn?.role ?? "user" }))];
    if (plain(key) === "systeminstruction") return ["system", isRecord(value) ? (value.parts ?? [value]) : value];
    return [key, key === "tools" ? itemsOf(value, key).flatMap(declarationsOf) : value];
  });
  return Object.fromEntries(members);
}

function declarationsOf([tool, at]: [unknown, string]): unknown[] {
  const fields = new Fields(isRecord(tool) ? tool : {}, at);
  if (!fields.has("functiondeclarations")) return [tool];
  // Gemini writes JSON Schema's types in capitals.
  const lowerTypes = (key: string, value: unknown): unknown =>
    key === "type" && /^(OBJECT|ARRAY|STRING|NUMBER|INTEGER|BOOLEAN|NULL)$/.test(String(value))
      ? String(value).toLowerCase()
      : value;
  return itemsOf(...fields.take("functiondeclarations")).map(([item]) => JSON.parse(JSON.stringify(item, lowerTypes)));
}
