import { messageOf } from "../core/errors.js";
import { isRecord } from "../core/validation.js";
import type { Marker } from "./markers.js";

/** What tinkex uses of `tokenizer_config.json`. The rest would override `tokenizer.json`, which is the authority. */
export interface Config {
  markers: Marker[];
  chatTemplate: string | undefined;
  specialTokens: Record<string, string>;
}

/** Parses JSON that must be an object. */
export function parseObject(text: string): Record<string, unknown> {
  if (!text.trim()) throw new Error("it is empty");
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`it is cut short or is not JSON (${messageOf(error).replace(/\s+/g, " ")})`);
  }
  if (!isRecord(value)) throw new Error("it is not a JSON object");
  return value;
}

/** Reads an added token in the form that both JSON files give it. */
export function toMarker(entry: unknown, id: unknown = isRecord(entry) && entry.id): Marker {
  if (!isRecord(entry) || typeof entry.content !== "string" || !entry.content || !isId(id)) {
    throw new Error(`the added token ${JSON.stringify(entry)} lacks its id or its content`);
  }
  const special = entry.special === true;
  return {
    id,
    content: entry.content,
    special,
    normalized: Boolean(entry.normalized ?? !special),
    singleWord: entry.single_word === true,
    lstrip: entry.lstrip === true,
    rstrip: entry.rstrip === true,
  };
}

/** Whether a value can be a token id. */
export const isId = (value: unknown): value is number => Number.isInteger(value) && Number(value) >= 0;

/** Parses `tokenizer_config.json`. */
export function parseConfig(text: string): Config {
  const { added_tokens_decoder: added, chat_template: templates, ...rest } = parseObject(text);
  const template: unknown = Array.isArray(templates)
    ? templates.find((entry) => entry?.name === "default")?.template
    : templates;
  const specialTokens: Record<string, string> = {};
  for (const [name, value] of Object.entries(rest)) {
    const content = isRecord(value) ? value.content : value;
    if (name.endsWith("_token") && typeof content === "string") specialTokens[name] = content;
  }
  return {
    markers: Object.entries(added ?? {}).map(([id, entry]) => toMarker(entry, Number(id))),
    chatTemplate: typeof template === "string" ? template : undefined,
    specialTokens,
  };
}
