import type { ChatMessage } from "../../chat/index.js";
import { invalid } from "../../runtime/core/errors.js";
import { isRecord } from "../../runtime/core/validation.js";
import { unknownShape } from "./columns.js";
import { Fields, isBlank, itemsOf, toText } from "./fields.js";
import { type Ignore, isMessage, toMessages } from "./messages.js";
import { hasChatShape, SHAPES } from "./names.js";
import { fromTranscript, toPair } from "./pairs.js";
import type { Reading } from "./reading.js";
import { toTools } from "./tools.js";
import type { DatasetRow } from "./types.js";

const MESSAGES = ["messages", "conversations", "conversation"];
const QUESTION = ["question", "query"];
const INPUT = ["input", "context"];
const REPLY = ["completion", "output", "response", "answer", "assistant"];
const CHOSEN = ["chosen", "chosenresponse", "responsechosen", "preferredoutput"];
const REJECTED = ["rejected", "rejectedresponse", "responserejected", "nonpreferredoutput"];
const SYSTEM = ["system", "systemprompt", "systemmessage"];

/** Checks a raw row of any shape, and gives it the one form that everything else deals with. */
export function toRow(raw: unknown, { ignore }: Reading): DatasetRow {
  const fields = new Fields(toRecord(raw));
  const filled = (names: string[]): boolean => names.some((name) => fields.has(name) && !isBlank(fields.take(name)[0]));
  const isPair = filled(CHOSEN) || filled(REJECTED);
  const body = isPair ? readPair(fields, ignore) : { messages: readConversation(fields, ignore) };
  const messages = withSystem([...readHistory(fields, ignore), ...body.messages], toText(...fields.take(...SYSTEM)));
  const row: DatasetRow = { ...body, messages };
  for (const [name, side] of Object.entries(row)) {
    if (name === "messages" && isPair) {
      if (messages.length === 0) throw invalid("The row has chosen and rejected, but no prompt.");
    } else if (!side.some(({ role, weight }: ChatMessage) => role === "assistant" && weight !== 0)) {
      throw invalid(`There is nothing to train on: ${name} has no assistant message of weight 1.`);
    }
  }
  const tools = toTools(...fields.take("tools", "functions"));
  fields.finish(ignore);
  return tools.length > 0 ? { ...row, tools } : row;
}

function toRecord(raw: unknown): Record<string, unknown> {
  if (Array.isArray(raw) && isMessage(raw[0])) return { messages: raw };
  if (!isRecord(raw)) throw invalid(`A row must be an object with ${SHAPES}.`);
  // OpenAI's preference rows keep the messages and tools one level down.
  const { input, ...others } = raw;
  const record = isRecord(input) && "messages" in input ? { ...others, ...input } : raw;
  const keys = Object.keys(record);
  if (hasChatShape(keys)) return record;
  if (isMessage(raw)) throw invalid('This is one message. A row holds a whole conversation: { "messages": [ … ] }.');
  throw unknownShape("The row has", keys);
}

function readConversation(fields: Fields, ignore: Ignore): ChatMessage[] {
  const [given, at] = fields.take(...MESSAGES);
  const messages = toMessages(given, at, ignore);
  const hasReply = REPLY.some((name) => fields.has(name));
  if (messages.length > 0 && (!hasReply || messages.at(-1)?.role === "assistant")) return messages;
  if (given !== undefined && !hasReply) throw invalid(`${at} is empty.`);
  const prompt = messages.length > 0 ? messages : readPrompt(fields, ignore);
  if (prompt.length === 0) throw invalid(hasReply ? "The prompt is empty." : "The row has no messages and no prompt.");
  const usual = fields.has("instruction") && fields.has("output") && !isPlain(fields) ? "output" : "completion";
  return [...prompt, ...toTurns(...fields.take(...(fields.has(usual) ? [usual] : REPLY)), "assistant", ignore)];
}

function readPair(fields: Fields, ignore: Ignore): DatasetRow {
  const messages = toMessages(...fields.take(...MESSAGES), ignore);
  const prompt = messages.length > 0 ? messages : readPrompt(fields, ignore);
  const side = (names: string[]): ChatMessage[] => {
    const [value, at] = fields.take(...names);
    return toTurns((prompt.length === 0 && fromTranscript(value)) || value, at, "assistant", ignore);
  };
  return toPair(prompt, side(CHOSEN), side(REJECTED));
}

/** With both of these, any other field that might be a prompt or a reply is taken for a note. */
const isPlain = (fields: Fields): boolean => fields.has("prompt") && (fields.has("completion") || fields.has("chosen"));

/** The fields that make up the prompt, in order, each with its spellings. */
function promptFields(fields: Fields): string[][] {
  if (isPlain(fields)) return [["prompt"]];
  if (fields.has("instruction")) return [["instruction"], INPUT, QUESTION];
  // Without its counterpart, `user` is more likely to say who asked.
  return [["prompt", ...QUESTION, ...(fields.has("assistant") ? ["user"] : [])], INPUT];
}

function readPrompt(fields: Fields, ignore: Ignore): ChatMessage[] {
  const given = promptFields(fields).map((names) => fields.take(...names));
  // A context whose question was left empty asks nothing. Alpaca sets do leave `instruction` empty on purpose.
  if (given[0]?.[0] !== undefined && isBlank(given[0][0]) && !fields.has("instruction")) return [];
  const parts = given.filter(([value]) => !isBlank(value));
  if (parts.length <= 1) return parts.flatMap(([value, at]) => toTurns(value, at, "user", ignore));
  return [{ role: "user", content: parts.map((part) => toText(...part)).join("\n\n") }];
}

/** Text as one message in the given role, or messages as they are. */
function toTurns(value: unknown, at: string, role: "user" | "assistant", ignore: Ignore): ChatMessage[] {
  if (isBlank(value)) throw invalid(`${at} is empty.`);
  if (isMessage(value)) return toMessages([value], at, ignore);
  return Array.isArray(value) && isRecord(value[0])
    ? toMessages(value, at, ignore)
    : [{ role, content: toText(value, at) }];
}

/** Alpaca's earlier turns, as pairs of a question and its answer, or as messages. */
const readHistory = (fields: Fields, ignore: Ignore): ChatMessage[] =>
  itemsOf(...fields.take("history")).flatMap(([turn, at]) => {
    if (isMessage(turn)) return toMessages([turn], "history", ignore);
    if (!Array.isArray(turn) || turn.length !== 2) throw invalid(`${at} must be a question and its answer, in a list.`);
    return [...toTurns(turn[0], `${at}[0]`, "user", ignore), ...toTurns(turn[1], `${at}[1]`, "assistant", ignore)];
  });

function withSystem(messages: ChatMessage[], content: string): ChatMessage[] {
  if (isBlank(content)) return messages;
  if (messages[0]?.role !== "system") return [{ role: "system", content }, ...messages];
  if (messages[0].content === content) return messages;
  throw invalid("The row has a system field and a system message, and they differ. Remove one of them.");
}
