import { TinkerError } from "../../runtime/core/errors.js";
import type { Tokenizer } from "../../runtime/tokenizer/index.js";
import { before, type Codec, type Weighted, weigh } from "../codec.js";
import type { Markup } from "../markup.js";
import type { Chat, Message } from "../messages.js";
import type { ChatFormat } from "../types.js";
import { createVocabulary } from "../vocabulary.js";
import { deepseek } from "./deepseek.js";
import type { Format, Settings } from "./format.js";
import { gptOss } from "./gpt-oss.js";
import { llama3 } from "./llama3.js";
import { nemotron3 } from "./nemotron3.js";
import { qwen3, qwen3Instruct, qwen3WithoutThinking } from "./qwen3.js";
import { qwen35 } from "./qwen3-5.js";
import { roleColon } from "./role-colon.js";

type BuiltIn = Exclude<ChatFormat, "template">;

/** The built-in formats, by name. */
const FORMATS: Record<BuiltIn, (settings: Settings) => Format> = {
  qwen3_5: () => qwen35,
  qwen3: () => qwen3,
  qwen3_disable_thinking: () => qwen3WithoutThinking,
  qwen3_instruct: () => qwen3Instruct,
  gpt_oss_no_sysprompt: () => gptOss(),
  gpt_oss_medium_reasoning: ({ date }) => gptOss({ date, effort: "medium" }),
  nemotron3: () => nemotron3,
  llama3: () => llama3,
  deepseekv3: () => deepseek(false),
  deepseekv3_thinking: () => deepseek(true),
  role_colon: roleColon,
};

export const FORMAT_NAMES: readonly string[] = [...Object.keys(FORMATS), "template"];

/** Binds a built-in format to a tokenizer. */
export function builtInCodec(name: BuiltIn, tokenizer: Tokenizer, date: string): Codec {
  const format = FORMATS[name]({ date, bos: tokenizer.specialTokens.bos_token });
  const missing = format.markers.filter((marker) => !tokenizer.addedTokens.has(marker));
  if (missing.length > 0) {
    throw new TinkerError(
      `The ${name} format needs tokens that this tokenizer lacks: ${missing.join(" ")}. ` +
        "Use the model's own tokenizer, and the format that formatForModel gives for it.",
      { code: "tokenizer", category: "user" },
    );
  }
  const vocabulary = createVocabulary(tokenizer, format.markers);
  const { encode } = vocabulary;
  const prompt = (chat: Chat): Markup[] => [
    ...format.history(chat).flatMap(({ header, body }) => [header, body]),
    format.opening(chat),
  ];

  return {
    vocabulary,
    stop: format.stop,
    read: format.read,
    prompt: (chat) => prompt(chat).flatMap((part) => encode(part)),
    examples(chat, trained) {
      // One example for each turn repeats most of the history many times.
      const seen = new Map<string, number[]>();
      const example = (last: Message, others: Set<Message | undefined>): Weighted => {
        const past = before(chat, last);
        const reply = { header: format.opening(past, last), body: format.reply(last, past), message: last };
        return weigh(
          [...format.history(past), reply].flatMap(({ header, body, message }) => [
            [encode(header, seen), 0],
            [encode(body, seen), Number(message === last || others.has(message))],
          ]),
        );
      };
      if (format.rewritesHistory) return trained.map((message) => example(message, new Set()));
      return [example(trained.at(-1) as Message, new Set(trained))];
    },
  };
}
