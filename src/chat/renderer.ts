import { invalid } from "../runtime/core/errors.js";
import { assertValid, isList, objectOf, suggest } from "../runtime/core/validation.js";
import type { Tokenizer } from "../runtime/tokenizer/index.js";
import { fromTokens } from "../runtime/wire/model-input.js";
import { toNumbers } from "../runtime/wire/numbers.js";
import type { Codec } from "./codec.js";
import { builtInCodec, FORMAT_NAMES } from "./formats/index.js";
import { type Chat, checkMessages, type Message } from "./messages.js";
import { parseReply } from "./reading/reply.js";
import { rendererSources } from "./settings.js";
import { templateCodec } from "./template/index.js";
import { checkTools } from "./tools.js";
import type { ChatFormat, Renderer, RendererOptions } from "./types.js";

/**
 * A renderer for one format and tokenizer. Its methods throw a `validation` error for whatever the format cannot express.
 *
 * @example
 * const renderer = createRenderer(formatForModel(model), await sampler.getTokenizer());
 * const prompt = renderer.prompt([{ role: "user", content: "Name a green fruit." }]);
 */
export function createRenderer(format: ChatFormat, tokenizer: Tokenizer, options: RendererOptions = {}): Renderer {
  const codec = createCodec(format, tokenizer, options);
  const { markers } = codec.vocabulary;
  const toChat = (messages: unknown, tools: unknown): Chat => ({
    messages: checkMessages(messages, markers.has("</think>")),
    tools: checkTools(tools),
  });

  const renderer: Renderer = {
    stop: "text" in codec.stop ? [codec.stop.text] : codec.stop.markers.map((name) => markers.get(name) as number),
    prompt(messages, options = {}) {
      assertValid(PROMPT, options, "options");
      return fromTokens(codec.prompt(toChat(messages, options.tools)));
    },
    examples(messages, options = {}) {
      assertValid(EXAMPLES, options, "options");
      const chat = toChat(messages, options.tools);
      const examples = codec.examples(chat, selectTrained(chat.messages, options.trainOn));
      return examples.map(({ tokens, weights }) => ({ model_input: fromTokens(tokens), weights }));
    },
    parse(tokens, options = {}) {
      assertValid(PROMPT, options, "options");
      const ids = isList(tokens) ? toNumbers(tokens) : undefined;
      if (!ids?.every(Number.isInteger)) throw invalid("parse takes a list of token ids, such as a sequence's tokens.");
      return parseReply(codec, ids, checkTools(options.tools), tokenizer.specialTokens.eos_token);
    },
  };
  rendererSources.set(renderer, { settings: { ...options, format }, tokenizer });
  return renderer;
}

function createCodec(format: ChatFormat, tokenizer: Tokenizer, options: RendererOptions): Codec {
  if (typeof format !== "string")
    throw invalid("createRenderer takes the format's name first, and then the tokenizer.");
  if (!FORMAT_NAMES.includes(format)) {
    const forModel = format.includes("/") ? " formatForModel gives the format of a model." : "";
    throw invalid(`${format} is not a chat format; ${suggest(format, FORMAT_NAMES)}.${forModel}`);
  }
  if (!tokenizer?.addedTokens) throw invalid("createRenderer takes a loaded tokenizer. Is an await missing?");
  assertValid(format === "template" ? TEMPLATE : BUILT_IN, options, "options");
  const date = checkDate(options.date);
  return format === "template" ? templateCodec(tokenizer, date, options) : builtInCodec(format, tokenizer, date);
}

const PROMPT = objectOf({}, { tools: {} });
const EXAMPLES = objectOf({}, { tools: {}, trainOn: {} });
const BUILT_IN = objectOf({}, { date: {} });
const TEMPLATE = objectOf({}, { date: {}, template: {}, variables: {} });

function checkDate(date: string | undefined): string {
  const day = (time: number): string | undefined => new Date(time).toJSON()?.slice(0, 10);
  if (date === undefined) return day(Date.now() - new Date().getTimezoneOffset() * 60_000) as string;
  if (day(Date.parse(date)) !== date) throw invalid("date must be a day written as YYYY-MM-DD.");
  return date;
}

function selectTrained(messages: Message[], trainOn: unknown = "last"): Message[] {
  if (trainOn !== "last" && trainOn !== "all") throw invalid('trainOn must be "last" or "all".');
  const trained = messages.slice(trainOn === "last" ? -1 : 0).filter((message) => message.trainable);
  if (trained.length > 0) return trained;
  const subject = trainOn === "last" ? `${messages.at(-1)?.at}, the last message, is not an` : "messages has no";
  throw invalid(`There is nothing to train on: ${subject} assistant message of weight 1.`);
}
