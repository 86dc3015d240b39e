// The frame that the Qwen and Nemotron families share.
import { join, type Markup, markup, THINK_TAGS, withThinkTags } from "../markup.js";
import type { Chat, Message } from "../messages.js";
import { type Format, type RenderedMessage, splitSystem } from "./format.js";

/** What sets one ChatML family apart. */
export interface Dialect extends Pick<Format, "rewritesHistory" | "read"> {
  /** What becomes of the text of system, user and tool messages. */
  clean(text: string): string;
  /** The body of the first system turn, if there is to be one. */
  system(text: string | undefined, tools: Chat["tools"]): Markup | undefined;
  /** What follows the last of a run of tool results. */
  afterResults?: string;
  /** An assistant message in the history, which is `current` if no user message has come since. */
  past(message: Message, current: boolean): { lead?: Markup; body: Markup };
  /** What a prompt supplies after the assistant's header. */
  lead(reply?: Message): Markup;
  reply(message: Message): Markup;
}

/** The format of a ChatML dialect. */
export function chatml(dialect: Dialect): Format {
  const header = (role: string, first: boolean): Markup => markup`${first ? "" : "\n"}<|im_start|>${role}\n`;
  const close = (body: Markup): Markup => markup`${body}<|im_end|>`;
  const systemOf = (chat: Chat): Markup | undefined => {
    const [text] = splitSystem(chat);
    return dialect.system(text && dialect.clean(text), chat.tools);
  };

  return {
    markers: [
      ...["<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"],
      ...THINK_TAGS,
    ],
    stop: { markers: ["<|im_end|>"] },
    rewritesHistory: dialect.rewritesHistory,
    read: dialect.read,
    history(chat) {
      const turns: RenderedMessage[] = [];
      const add = (role: string, { lead = "", body }: ReturnType<Dialect["past"]>, message?: Message): void => {
        turns.push({ header: [header(role, turns.length === 0), lead], body: close(body), message });
      };
      const system = systemOf(chat);
      if (system !== undefined) add("system", { body: system });

      const [, messages] = splitSystem(chat);
      const lastUser = messages.findLastIndex(({ role }) => role === "user");
      const results: Markup[] = [];
      for (const [i, message] of messages.entries()) {
        const { role, content } = message;
        if (role === "assistant") add(role, dialect.past(message, i > lastUser), message);
        else if (role !== "tool") add(role, { body: withThinkTags(dialect.clean(content)) });
        else {
          results.push(markup`<tool_response>\n${dialect.clean(content)}\n</tool_response>`);
          if (messages[i + 1]?.role === "tool") continue;
          add("user", { body: [join(results.splice(0), "\n"), dialect.afterResults ?? ""] });
        }
      }
      return turns;
    },
    opening(chat, reply) {
      const first = chat.messages.length === 0 && systemOf(chat) === undefined;
      return [header("assistant", first), dialect.lead(reply)];
    },
    reply: (message) => close(dialect.reply(message)),
  };
}
