import { invalid } from "../../runtime/core/errors.js";
import type { Reading } from "../codec.js";
import { parseJson, writeJson } from "../json.js";
import { join, type Markup, markup, withThinkTags } from "../markup.js";
import type { Message } from "../messages.js";
import { lstrip, strip } from "../python.js";
import { type CallSyntax, taggedReader } from "../reading/tagged.js";
import { asCall, type Tool } from "../tools.js";
import { chatml, type Dialect } from "./chatml.js";
import type { Format } from "./format.js";

/** A call as one JSON object between `<tool_call>` tags. */
export const JSON_CALLS: CallSyntax = {
  markers: ["<tool_call>", "</tool_call>"],
  decode([text = ""]) {
    const call = parseJson(text);
    return call instanceof Map ? asCall(call.get("name"), call.get("arguments")) : undefined;
  },
};

const declare = (tools: Tool[]): Markup => markup`# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
${tools.map((tool) => `${writeJson({ type: "function", function: tool })}\n`)}</tools>

For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>`;

function answer({ calls }: Message, content: string): Markup {
  const written = calls.map(
    (call) => markup`<tool_call>\n${writeJson({ name: call.name, arguments: call.arguments })}\n</tool_call>`,
  );
  return join(content ? [content, ...written] : written, "\n");
}

const think = (reasoning: string): Markup => markup`<think>\n${strip(reasoning, "\n")}\n</think>\n\n`;
const afterThinking = (message: Message): Markup => answer(message, lstrip(message.content, "\n"));
const reasoned = (message: Message): Markup => [think(message.reasoning), afterThinking(message)];
const beforeCalls = ({ content, calls }: Reading): string => (calls.length > 0 ? content.replace(/\n$/, "") : content);

const dialect: Dialect = {
  rewritesHistory: true,
  clean: (text) => text,
  system(text, tools) {
    if (tools.length === 0) return text && withThinkTags(text);
    return [text ? [withThinkTags(text), "\n\n"] : "", declare(tools)];
  },
  past: (message, current) => ({
    body: current && message.reasoning ? reasoned(message) : answer(message, message.content),
  }),
  lead: () => "",
  reply: reasoned,
  read: taggedReader({
    syntax: JSON_CALLS,
    tidy: (reading) => ({ reasoning: strip(reading.reasoning, "\n"), content: lstrip(beforeCalls(reading), "\n") }),
  }),
};

/** Qwen3, which opens each reply with a think block. */
export const qwen3: Format = chatml(dialect);

/** Qwen3 with the think block already closed by the prompt. */
export const qwen3WithoutThinking: Format = chatml({
  ...dialect,
  lead: () => think(""),
  reply(message) {
    if (!strip(message.reasoning)) return afterThinking(message);
    throw invalid(
      `${message.at}.reasoning_content cannot be trained with thinking turned off. Remove it, or use the qwen3 format.`,
    );
  },
});

/** The Qwen3 Instruct models, which write no think block unless they are trained to. */
export const qwen3Instruct: Format = chatml({
  ...dialect,
  rewritesHistory: false,
  past: (message) => ({ body: answer(message, message.content) }),
  reply: (message) => [
    message.reasoning && markup`<think>${message.reasoning}</think>`,
    answer(message, message.content),
  ],
  read: taggedReader({ syntax: JSON_CALLS, tidy: (reading) => ({ content: beforeCalls(reading) }) }),
});
