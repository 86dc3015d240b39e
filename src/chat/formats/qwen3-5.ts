import { writeJson } from "../json.js";
import { join, type Markup, markup, withThinkTags } from "../markup.js";
import type { Message } from "../messages.js";
import { strip } from "../python.js";
import { chatml } from "./chatml.js";
import type { Format } from "./format.js";
import { declareXml, readXmlReply, writeXmlCalls } from "./xml-calls.js";

function answer(message: Message): Markup {
  const content = strip(message.content);
  return [content, content && message.calls.length > 0 ? "\n\n" : "", join(writeXmlCalls(message), "\n")];
}

/** Qwen3.5 and Qwen3.6, whose prompt opens the think block. */
export const qwen35: Format = chatml({
  rewritesHistory: true,
  clean: (text) => strip(text),
  system(text, tools) {
    if (tools.length === 0) return text && withThinkTags(text);
    return [declareXml(tools.map((tool) => writeJson(tool))), text ? ["\n\n", withThinkTags(text)] : ""];
  },
  past: (message, current) => ({
    lead: current && !message.reasoning ? markup`<think>\n\n</think>\n\n` : "",
    body: answer(message),
  }),
  lead: () => markup`<think>\n`,
  reply: (message) => markup`${strip(message.reasoning)}\n</think>\n\n${answer(message)}`,
  read: readXmlReply,
});
