// What a built-in format describes, and the helpers that its families share.
import { invalid } from "../../runtime/core/errors.js";
import type { Tokenizer } from "../../runtime/tokenizer/index.js";
import type { Codec, Conversation, Reader } from "../codec.js";
import type { ImageTokens } from "../image-tokens.js";
import type { Image } from "../images.js";
import { type Markup, withThinkTags } from "../markup.js";
import { type Chat, type Message, type Part, partsOf } from "../messages.js";
import type { Accepted } from "../options.js";
import { lstrip, rstrip, strip } from "../python.js";
import type { RendererOptions } from "../types.js";

/**
 * A part of a conversation, usually one message. Templates keep reasoning for the current round only, so a turn has
 * at most two forms, however many prompts it appears in. That is what lets a conversation be measured in linear time.
 */
export interface Turn {
  /** The turn as later prompts have it. A reply that leaves this out stays as it was generated. */
  text?: Markup | undefined;
  /** What replaces `text` once a later turn has started a new round. */
  old?: Markup | undefined;
  startsRound?: boolean | undefined;
  /** An assistant message as it is generated. Its parts are encoded apart, so no token spans the edge of the mask. */
  reply?: {
    message: Message;
    /** What the prompt supplies. */
    opening: Markup;
    /** What the model writes. */
    body: Markup;
    /** A stop sequence that is written only where an example ends, because it is the start of the next turn. */
    closing?: Markup | undefined;
  };
}

/** A model family's way of writing a conversation. A prompt is the `turns` and the `opening`. */
export interface Format {
  accepts: Accepted;
  /** The tokens that the tokenizer must have. */
  markers: string[];
  stop: Codec["stop"];
  /** Set if the format takes images. `textOnly` matches the family's models that do not. */
  vision?: { count: ImageTokens; markers: string[]; textOnly?: RegExp } | undefined;
  /** Gives each trained reply its own example, even where one sequence could train several. */
  alwaysSplits?: boolean | undefined;
  /** Set where the prompt closes the think block, and leaving out a trained reply's reasoning would be a surprise. */
  refusesReasoning?: boolean | undefined;
  /** `final` is the last reply that is trained. A prompt has none. */
  turns(chat: Conversation, final?: Message): Turn[];
  /** What the prompt supplies of the next reply. */
  opening(chat: Conversation): Markup;
  read: Reader;
}

/** What a format may need besides the conversation. */
export interface Settings extends Pick<RendererOptions, "thinking" | "effort" | "history"> {
  date: string;
  tokenizer: Tokenizer;
  /** The base model without any suffix, or `""` if it is not known. */
  model: string;
}

/** The system message that tool declarations join, if the chat opens with one, and the other messages. */
export function splitSystem({ messages }: Chat): [system: Message | undefined, rest: Message[]] {
  return messages[0]?.role === "system" ? [messages[0], messages.slice(1)] : [undefined, messages];
}

/** Groups consecutive messages that are `joinable`. Every other message is a group of one. */
export function runsOf(messages: Message[], joinable: (message: Message) => boolean): [Message, ...Message[]][] {
  const runs: [Message, ...Message[]][] = [];
  for (const message of messages) {
    const last = runs.at(-1);
    if (last && joinable(last[0]) && joinable(message)) last.push(message);
    else runs.push([message]);
  }
  return runs;
}

export const isResult = ({ role }: Message): boolean => role === "tool";

/** The messages in the caller's order. Checking puts results in the order of their calls, which named results do not need. */
export const inGivenOrder = ({ messages, sourceOf }: Conversation): Message[] =>
  messages.some(isResult) ? messages.toSorted((a, b) => sourceOf(a).index - sourceOf(b).index) : messages;

/** The arguments of each of a message's calls, where they were given as JSON text. */
export function argumentTexts({ sourceOf }: Conversation, message: Message): (string | undefined)[] {
  if (message.calls.length === 0) return [];
  return (sourceOf(message).given.tool_calls ?? []).map((call) => {
    const given = "function" in call ? call.function?.arguments : undefined;
    return typeof given === "string" && given.trim() ? given : undefined;
  });
}

export const isImage = (part: Part): part is Image => typeof part !== "string";

/** Writes an image, given the parts of its message and its position among them. */
export type ImageWriter = (image: Image, position: number, parts: Part[]) => Markup;

/** The content of a system, user or tool message: `""` if it is empty. `trim` strips whitespace from its two ends. */
export function writeContent(message: Message, writeImage?: ImageWriter, trim = false): Markup {
  const writeText = (text: string): Markup => (isResult(message) ? text : withThinkTags(text));
  if (!writeImage || !message.parts?.some(isImage)) return writeText(trim ? strip(message.content) : message.content);
  // Text and images alternate here, with text at both ends.
  const parts: Part[] = [""];
  for (const part of partsOf(message)) {
    if (isImage(part)) parts.push(part, "");
    else parts.push(`${parts.pop()}${part}`);
  }
  if (trim) [parts[0], parts[parts.length - 1]] = [lstrip(parts[0] as string), rstrip(parts.at(-1) as string)];
  return parts.map((part, i) => (isImage(part) ? writeImage(part, i, parts) : writeText(part)));
}

/** Throws if a system message has an image, for the families that were not trained on one there. */
export function refuseSystemImages({ messages }: Chat): void {
  const found = messages.find(({ role, parts }) => role === "system" && parts?.some(isImage));
  if (!found) return;
  throw invalid(`${found.at}.content has an image, but this format takes none in a system message.`, {
    hint: "Move the image to a user message.",
    param: `${found.at}.content`,
  });
}

/** The text of a message, for a format that has neither reasoning nor tools. */
export function plainContent({ at, role, content, reasoning, calls }: Message, format: string): string {
  if (reasoning) {
    const param = `${at}.reasoning_content`;
    throw invalid(`${param} cannot be written: the ${format} format has no reasoning.`, { param });
  }
  if (calls.length > 0) refuseTools(`${at}.tool_calls`, format);
  if (role === "tool") refuseTools(`${at}.role`, format, ' "tool"');
  return content;
}

/** Throws for a field that only a format with tools could write. */
export function refuseTools(param: string, format: string, value = ""): never {
  throw invalid(`${param}${value} cannot be written: the ${format} format has no tools.`, { param });
}
