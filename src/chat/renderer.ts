import { invalid } from "../runtime/core/errors.js";
import { assertValid, isList, objectOf, suggest } from "../runtime/core/validation.js";
import type { Tokenizer } from "../runtime/tokenizer/index.js";
import type { ModelInput } from "../runtime/tokenizer/model-input.js";
import { concat, type ModelInputLike } from "../runtime/wire/model-input.js";
import { toNumbers } from "../runtime/wire/tensor.js";
import type { Chunk, Codec, Conversation, PlannedExample, Weighted } from "./codec.js";
import { builtInCodec, FORMAT_NAMES } from "./formats/index.js";
import type { ChatMessage } from "./message-types.js";
import { checkMessages, type Message } from "./messages.js";
import { RENDERER_OPTIONS } from "./options.js";
import { parseReply } from "./reading/reply.js";
import { rendererSources } from "./settings.js";
import { templateCodec } from "./template/index.js";
import { checkTools } from "./tools.js";
import type { ChatFormat, CompactExample, Renderer, RendererOptions } from "./types.js";
import { IMAGE_TOKEN } from "./vocabulary.js";

const PROMPT = objectOf({}, { tools: {} });
const EXAMPLES = objectOf({}, { tools: {}, trainOn: {} });
const { template: _template, variables: _variables, ...BUILT_IN_OPTIONS } = RENDERER_OPTIONS;

/** The `examples` methods made here. A copy of a renderer with another method must not use the original's internals. */
const ownExamples = new WeakSet<Renderer["examples"]>();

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

  function toChat(messages: readonly ChatMessage[], tools: unknown): Conversation {
    let sources: Map<string, ReturnType<Conversation["sourceOf"]>> | undefined;
    return {
      messages: checkMessages(messages, markers.has("</think>"), codec.takesImages),
      tools: checkTools(tools),
      sourceOf({ at }) {
        sources ??= new Map(messages.map((given, index) => [`messages[${index}]`, { index, given }]));
        return sources.get(at) as ReturnType<Conversation["sourceOf"]>;
      },
    };
  }

  function plan(...[messages, options = {}]: Parameters<Renderer["examples"]>): PlannedExample[] {
    assertValid(EXAMPLES, options, "options");
    const chat = toChat(messages, options.tools);
    return codec.examples(chat, selectTrained(chat.messages, options.trainOn)).map(toPlanned);
  }

  const renderer: Required<Renderer> = {
    stop: "text" in codec.stop ? [codec.stop.text] : codec.stop.markers.map((name) => markers.get(name) as number),
    markers,
    prompt(messages, options = {}) {
      assertValid(PROMPT, options, "options");
      const images: Chunk[] = [];
      return toInput(codec.prompt(toChat(messages, options.tools), images), images) as ModelInput;
    },
    examples: (messages, options) =>
      Array.from(buildEach(plan(messages, options)), ({ model_input, weights }) => ({
        model_input: concat(model_input),
        weights: toNumbers(weights),
      })),
    iterateExamples: (messages, options) => buildEach(plan(messages, options)),
    measure: (messages, options) => plan(messages, options).map(({ length, trained }) => ({ length, trained })),
    parse(tokens, options = {}) {
      assertValid(PROMPT, options, "options");
      const ids = isList(tokens) ? toNumbers(tokens) : undefined;
      if (!ids?.every(Number.isInteger)) {
        throw invalid("parse takes a list of token ids, such as a sequence's tokens.", { param: "tokens" });
      }
      return parseReply(codec, ids, checkTools(options.tools), tokenizer.specialTokens.eos_token);
    },
  };
  rendererSources.set(renderer, { settings: { ...options, format }, tokenizer });
  ownExamples.add(renderer.examples);
  return renderer;
}

/** A renderer with its internal members. For a user's own renderer they are computed from its `examples`. */
export function withInternals(renderer: Renderer): Required<Renderer> {
  if (ownExamples.has(renderer.examples) && renderer.measure) return renderer as Required<Renderer>;
  return {
    stop: renderer.stop,
    markers: renderer.markers ?? new Map(),
    prompt: (...args) => renderer.prompt(...args),
    examples: (...args) => renderer.examples(...args),
    parse: (...args) => renderer.parse(...args),
    measure: (...args) =>
      renderer.examples(...args).map(({ weights }) => ({ length: weights.length, trained: countTrained(weights) })),
    iterateExamples: (...args) =>
      renderer
        .examples(...args)
        .map(({ model_input, weights }) => ({ model_input, weights: Float32Array.from(weights) }))
        .values(),
  };
}

function createCodec(format: ChatFormat, tokenizer: Tokenizer, options: RendererOptions): Codec {
  if (typeof format !== "string") {
    throw invalid("createRenderer takes the format's name first, and then the tokenizer.", { param: "format" });
  }
  if (!FORMAT_NAMES.includes(format)) {
    throw invalid(`${format} is not a chat format; ${suggest(format, FORMAT_NAMES)}.`, {
      hint: format.includes("/") ? "formatForModel gives the format of a model." : undefined,
      param: "format",
    });
  }
  if (!tokenizer?.addedTokens) {
    throw invalid("createRenderer takes a loaded tokenizer.", { hint: "Is an await missing?", param: "tokenizer" });
  }
  assertValid(objectOf({}, format === "template" ? RENDERER_OPTIONS : BUILT_IN_OPTIONS), options, "options");
  const date = checkDate(options.date);
  return format === "template"
    ? templateCodec(tokenizer, date, options)
    : builtInCodec(format, tokenizer, date, options);
}

function checkDate(date: string | undefined): string {
  const day = (time: number): string | undefined => new Date(time).toJSON()?.slice(0, 10);
  if (date === undefined) return day(Date.now() - new Date().getTimezoneOffset() * 60_000) as string;
  if (day(Date.parse(date)) === date) return date;
  throw invalid("date must be a day written as YYYY-MM-DD.", { param: "options.date" });
}

function selectTrained(messages: Message[], trainOn: unknown = "last"): Message[] {
  if (trainOn !== "last" && trainOn !== "all") {
    throw invalid('trainOn must be "last" or "all".', { param: "options.trainOn" });
  }
  const trained = messages.slice(trainOn === "last" ? -1 : 0).filter((message) => message.trainable);
  if (trained.length > 0) return trained;
  const subject = trainOn === "last" ? `${messages.at(-1)?.at}, the last message, is not an` : "messages has no";
  throw invalid(`There is nothing to train on: ${subject} assistant message of weight 1.`, { param: "messages" });
}

const countTrained = (weights: number[]): number => weights.reduce((count, weight) => count + (weight ? 1 : 0), 0);

function toPlanned(example: Weighted | PlannedExample): PlannedExample {
  if ("build" in example) return example;
  const { tokens, weights } = example;
  return {
    length: tokens.length,
    trained: countTrained(weights),
    build: () => ({ tokens: new Int32Array(tokens), weights: new Uint8Array(weights), images: [] }),
  };
}

function* buildEach(examples: PlannedExample[]): IterableIterator<CompactExample> {
  for (const example of examples) {
    const { tokens, weights, images } = example.build();
    yield { model_input: toInput(tokens, images), weights };
  }
}

/** Cuts the tokens into chunks, with each image in place of its run of `IMAGE_TOKEN`. */
function toInput(tokens: number[] | Int32Array, images: Chunk[]): ModelInputLike {
  if (images.length === 0) return { chunks: [{ type: "encoded_text", tokens }] };
  const chunks: ModelInputLike["chunks"][number][] = [];
  let start = 0;
  for (const image of images) {
    const end = tokens.indexOf(IMAGE_TOKEN, start);
    if (end > start) chunks.push({ type: "encoded_text", tokens: tokens.slice(start, end) });
    chunks.push({ ...image });
    start = end + ((image.type === "image" && image.expected_tokens) || 0);
  }
  chunks.push({ type: "encoded_text", tokens: tokens.slice(start) });
  return { chunks };
}
