import type { ChatMessage } from "../../chat/index.js";
import { invalid } from "../../runtime/core/errors.js";
import { isRecord } from "../../runtime/core/validation.js";
import { brief, Fields, isBlank, itemsOf, plain, toJson, toText } from "./fields.js";
import { toCalls } from "./tools.js";

/** Told the name of each field that is left out. */
export type Ignore = (name: string) => void;

const SPELLINGS = {
  system: ["system", "developer"],
  user: ["user", "human"],
  assistant: ["assistant", "gpt", "chatgpt", "model", "ai", "bot", "functioncall"],
  tool: ["tool", "function", "observation", "functionresponse", "toolresponse"],
};

const ROLES = new Map(
  Object.entries(SPELLINGS).flatMap(([role, names]) => names.map((name) => [name, role as ChatMessage["role"]])),
);

/** Whether a value has the look of a message, without checking it. */
export const isMessage = (value: unknown): boolean =>
  isRecord(value) &&
  Object.entries(value).some(([key, role]) => /^(role|from)$/.test(plain(key)) && ROLES.has(plain(String(role))));

/** OpenAI or ShareGPT messages, with their fields in one order and nothing that a renderer would refuse to see. */
export const toMessages = (value: unknown, name: string, ignore: Ignore): ChatMessage[] =>
  itemsOf(value, name).map(([item, at]) => {
    if (!isRecord(item)) throw invalid(`${at} must be an object with a role and content.`);
    const fields = new Fields(item, at);
    const message = toMessage(fields, at);
    fields.finish(ignore);
    return message;
  });

function toMessage(fields: Fields, at: string): ChatMessage {
  const [given, roleAt] = fields.take("role", "from");
  const spelling = toText(given, roleAt);
  const role = ROLES.get(plain(spelling));
  if (!role) {
    const found = isBlank(spelling) ? "missing" : JSON.stringify(brief(spelling));
    throw invalid(`${roleAt} is ${found}; expected system, user, assistant or tool.`);
  }
  const [body, bodyAt] = fields.take("content", "value", ...(fields.has("value") ? [] : ["text"]));
  const [weight, weightAt] = fields.take("weight", "train");
  const trained = toWeight(weight, weightAt);
  // ShareGPT gives a call a turn of its own, with the call as its text.
  const isCall = plain(spelling) === "functioncall";
  const calls = isCall ? toCalls(body, bodyAt) : toCalls(...fields.take("toolcalls", "toolcall", "functioncall"));
  const reasoning = toText(...fields.take("reasoningcontent", "reasoning", "thinking"));
  const isData = role === "tool" && typeof body === "object" && !isParts(body);
  const content = isCall ? "" : isData ? toJson(body, bodyAt) : toContent(body, bodyAt);
  // A mistyped name for the text is the likeliest reason for there being none.
  const empty = (): string =>
    body === undefined ? `${bodyAt} is missing or null (the message has ${fields.names()})` : `${bodyAt} is empty`;

  if (role === "assistant") {
    if (isBlank(content) && isBlank(reasoning) && calls.length === 0 && trained !== false) {
      throw invalid(`${empty()}, so the model would learn to say nothing.`);
    }
    return {
      role,
      content,
      ...(reasoning && { reasoning_content: reasoning }),
      ...(calls.length > 0 && { tool_calls: calls }),
      ...(trained === false && { weight: 0 }),
    };
  }
  if (calls.length > 0 || reasoning || trained) {
    throw invalid(`${at} is a ${role} message. Only the assistant's can have tool calls, reasoning or a weight of 1.`);
  }
  if (role === "user" ? isBlank(content) : role === "system" && body === undefined) throw invalid(`${empty()}.`);
  if (role !== "tool") return { role, content };
  const [id, name] = [toText(...fields.take("toolcallid")), toText(...fields.take("name"))];
  return { role, content, ...(id && { tool_call_id: id }), ...(name && { name }) };
}

function toWeight(value: unknown, at: string): boolean | undefined {
  if (isBlank(value)) return undefined;
  const text = toText(value, at).trim().toLowerCase();
  if (/^([01](\.0+)?|true|false)$/.test(text)) return /^[1t]/.test(text);
  throw invalid(`${at} must be 0 or 1.`);
}

const isParts = (value: unknown): boolean =>
  Array.isArray(value) && value.some((part) => isRecord(part) && /^(\w+_)?(text|image|audio)/.test(String(part.type)));

function toContent(value: unknown, name: string): string {
  if (!Array.isArray(value)) return toText(value, name);
  const parts = itemsOf(value, name).map(([part, at]) => {
    if (typeof part === "string") return toText(part, at);
    const fields = new Fields(isRecord(part) ? part : {}, at);
    const isText = /^(input|output)?text$/.test(plain(toText(...fields.take("type"))) || "text");
    if (isText && fields.has("text")) return toText(...fields.take("text"));
    throw invalid(`${at} must be { "type": "text", "text": … }: datasets hold text only.`);
  });
  return parts.join("");
}
