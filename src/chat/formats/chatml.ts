// The frame that the Qwen and Nemotron families share.
import { join, type Markup, markup, THINK_TAGS } from "../markup.js";
import type { Message } from "../messages.js";
import type { Tool } from "../tools.js";
import {
  type Format,
  type ImageWriter,
  isResult,
  refuseSystemImages,
  runsOf,
  splitSystem,
  type Turn,
  writeContent,
} from "./format.js";

/** What sets one ChatML family apart. */
export interface Dialect extends Omit<Format, "markers" | "stop" | "turns" | "opening"> {
  /** Whether system, user and tool messages lose the whitespace at their ends. */
  trims: boolean;
  image?: ImageWriter;
  systemImages?: boolean;
  /** The body of the first system turn, if there is to be one. */
  system(text: Markup | undefined, tools: Tool[]): Markup | undefined;
  /** What follows the last of a run of tool results. */
  afterResults?: string;
  /** What follows the latest user message. */
  afterQuestion?: string | undefined;
  /** What a prompt supplies after the assistant's header. It is given the reply, if that is known. */
  lead(reply?: Message): Markup;
  /** The rest of a reply. `last` is set for the last one that is trained. */
  reply(message: Message, last: boolean): Markup;
  /** A reply in the history, which is `current` if no user message has come since. Defaults to the reply unchanged. */
  past?(message: Message, current: boolean): Markup;
}

const END = markup`<|im_end|>`;

/** The format of a ChatML dialect. */
export function chatml(dialect: Dialect): Format {
  const { afterResults = "", afterQuestion, past } = dialect;
  const header = (role: string, first: boolean): Markup => markup`${first ? "" : "\n"}<|im_start|>${role}\n`;
  const content = (message: Message): Markup => writeContent(message, dialect.image, dialect.trims);

  function turn(run: [Message, ...Message[]], first: boolean, last: boolean): Turn {
    const [message] = run;
    const { role } = message;
    const say = (body: Markup): Markup => [header(role === "tool" ? "user" : role, first), body, END];
    if (role === "tool") {
      const results = run.map((result) => markup`<tool_response>\n${content(result)}\n</tool_response>`);
      return { text: say([join(results, "\n"), afterResults]) };
    }
    if (role === "assistant") {
      const opening = [header(role, first), dialect.lead(message)];
      const reply = { message, opening, body: [dialect.reply(message, last), END] };
      return past ? { reply, text: say(past(message, true)), old: say(past(message, false)) } : { reply };
    }
    const text = say(content(message));
    if (role === "system" || !afterQuestion) return { text, startsRound: role === "user" };
    return { text: say([content(message), afterQuestion]), old: text, startsRound: true };
  }

  return {
    ...dialect,
    markers: [
      ...["<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"],
      ...THINK_TAGS,
    ],
    stop: { markers: ["<|im_end|>"] },
    turns(chat, final) {
      if (!dialect.systemImages) refuseSystemImages(chat);
      const [given, messages] = splitSystem(chat);
      const system = dialect.system(given && content(given), chat.tools);
      const turns: Turn[] = system === undefined ? [] : [{ text: [header("system", true), system, END] }];
      for (const run of runsOf(messages, isResult)) turns.push(turn(run, turns.length === 0, run[0] === final));
      return turns;
    },
    opening({ messages, tools }) {
      // A lone system message may write no turn, as an empty one does in Qwen3.8.
      const only = messages.length === 1 && messages[0]?.role === "system" ? messages[0] : undefined;
      return [header("assistant", !!only && dialect.system(content(only), tools) === undefined), dialect.lead()];
    },
  };
}
