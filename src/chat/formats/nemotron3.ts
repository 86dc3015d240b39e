import { type Markup, markup, withThinkTags } from "../markup.js";
import type { Message } from "../messages.js";
import { str, strip } from "../python.js";
import { propertiesOf, type Tool } from "../tools.js";
import { chatml } from "./chatml.js";
import type { Format } from "./format.js";
import { declareXml, readXmlReply, writeValue, writeXmlCalls } from "./xml-calls.js";

const OPEN = markup`<think>\n`;
const EMPTY = markup`<think></think>`;

/** A line for each field that has a value, with its key as the tag. */
const tags = (fields: Record<string, unknown>): string =>
  Object.entries(fields)
    .map(([key, value]) => (value === undefined ? "" : `<${key}>${writeValue(value)}</${key}>\n`))
    .join("");

const trimmed = (value: unknown): string | undefined => (value === undefined ? undefined : strip(str(value)));

function declare({ name, description, parameters = {}, type: _, ...others }: Tool): string {
  const properties = propertiesOf(parameters).map(([name, { type, description, enum: choices, name: _, ...rest }]) => {
    const known = { name, type: trimmed(type), description: trimmed(description), enum: choices };
    return `<parameter>\n${tags(known)}${tags(rest)}</parameter>\n`;
  });
  const { required } = parameters;
  const extras = tags({ ...parameters, type: undefined, properties: undefined, required: undefined });
  const schema = `<parameters>\n${properties.join("")}${extras}${tags({ required })}</parameters>\n`;
  return `<function>\n${tags({ name, description: trimmed(description) })}${schema}${tags(others)}</function>`;
}

function answer(message: Message, afterReasoning = false): Markup {
  const content = strip(message.content);
  const calls = writeXmlCalls(message).map((call) => [call, "\n"]);
  return [content, calls.length > 0 && (content || !afterReasoning) ? "\n" : "", calls];
}

const reasons = (message: Message): boolean => strip(message.reasoning) !== "";

const reply = (message: Message): Markup =>
  reasons(message) ? markup`${strip(message.reasoning)}\n</think>\n${answer(message, true)}` : answer(message);

/** Nemotron 3. A reply without reasoning has an empty think block, which does not continue the prompt's open one. */
export const nemotron3: Format = chatml({
  rewritesHistory: true,
  clean: (text) => strip(text),
  afterResults: "\n",
  system: (text = "", tools) => [
    withThinkTags(text),
    tools.length > 0 ? [text && "\n\n", declareXml(tools.map(declare))] : "",
  ],
  past(message, current) {
    if (current && reasons(message)) return { body: [OPEN, reply(message)] };
    // Cutting the reasoning out leaves the line break that came after it.
    const gap = reasons(message) && strip(message.content) && message.calls.length === 0 ? "\n" : "";
    return { lead: [EMPTY, gap], body: answer(message) };
  },
  lead: (message) => (message && !reasons(message) ? EMPTY : OPEN),
  reply,
  read: readXmlReply,
});
