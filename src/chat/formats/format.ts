import { invalid } from "../../runtime/core/errors.js";
import type { Codec, Reader } from "../codec.js";
import type { Markup } from "../markup.js";
import type { Chat, Message } from "../messages.js";

/** Header and body are encoded apart, so that no token lies across the edge of what is trained. */
export interface RenderedMessage {
  header: Markup;
  body: Markup;
  /** The message that the body stands for. */
  message?: Message | undefined;
}

/** A model family's way of writing a conversation. A prompt is `history` and `opening`; an example adds `reply`. */
export interface Format {
  /** The tokens that the tokenizer must have. */
  markers: string[];
  stop: Codec["stop"];
  /** Whether a reply is written differently once it is history. */
  rewritesHistory: boolean;
  history(chat: Chat): RenderedMessage[];
  /** What the prompt supplies of the next reply. It is told of a reply that is being trained. */
  opening(chat: Chat, reply?: Message): Markup;
  /** The rest of the reply to `chat`, through its stop. */
  reply(message: Message, chat: Chat): Markup;
  read: Reader;
}

/** What a format may need besides the conversation. */
export interface Settings {
  date: string;
  bos: string | undefined;
}

/** The system text that tool declarations join, if the chat opens with one, and the other messages. */
export function splitSystem({ messages }: Chat): [system: string | undefined, rest: Message[]] {
  return messages[0]?.role === "system" ? [messages[0].content, messages.slice(1)] : [undefined, messages];
}

/** The text of a message, for a format that has neither reasoning nor tools. */
export function plainContent({ at, role, content, reasoning, calls }: Message, format: string): string {
  if (reasoning) throw invalid(`${at}.reasoning_content cannot be written: the ${format} format has no reasoning.`);
  if (calls.length > 0) refuseTools(`${at}.tool_calls`, format);
  if (role === "tool") refuseTools(`${at}.role "tool"`, format);
  return content;
}

/** Throws for a field that only a format with tools could write. */
export function refuseTools(field: string, format: string): never {
  throw invalid(`${field} cannot be written: the ${format} format has no tools.`);
}
