// Kimi K3.1 writes nested tags made of three markers. Every piece of text in them is encoded alone.
import { IMAGE_TOKENS } from "../image-tokens.js";
import { jsonTypeOf, parseJson, rawMembersOf, SORTED_COMPACT, writeJson } from "../json.js";
import { BREAK, join, type Markup, markup } from "../markup.js";
import { type Message, partsOf } from "../messages.js";
import { kimiTagReader } from "../reading/kimi-tags.js";
import type { Call, Tool } from "../tools.js";
import { argumentTexts, type Format, isImage, type Settings, type Turn } from "./format.js";
import { MEDIA_MARKERS } from "./kimi-k2.js";

type Attributes = Record<string, string | number | undefined>;

function open(name: string, attributes: Attributes = {}): Markup {
  const pieces = Object.entries(attributes).flatMap(([key, value]) =>
    value === undefined ? [] : [` ${key}`, '="', String(value).replaceAll("&", "&amp;").replaceAll('"', "&quot;"), '"'],
  );
  return markup`<|open|>${join([name, ...pieces], BREAK)}<|sep|>`;
}

const close = (name: string): Markup => markup`<|close|>${name}<|sep|>`;
const tag = (name: string, body: Markup, attributes?: Attributes): Markup => [
  open(name, attributes),
  body,
  close(name),
];
const END = markup`${close("message")}<|end_of_msg|>`;
const say = (attributes: Attributes, body: Markup): Turn => ({ text: [open("message", attributes), body, END] });

const content = (message: Message): Markup =>
  partsOf(message).map((part) =>
    isImage(part)
      ? markup`<|media_begin|>image ${`${part.width}x${part.height}`}<|media_content|>${part}<|media_end|>`
      : [part, BREAK],
  );

const declare = (tools: Tool[]): string => `# Tools
Here are the available tools, described in JSONSchema.

\`\`\`json
${writeJson(
  tools.map((tool) => ({ type: "function", function: tool })),
  SORTED_COMPACT,
)}
\`\`\``;

const effortNote = (effort: string | number): string =>
  "`thinking_effort` guides on how much to think in your thinking channel (not including the response channel), " +
  "supported values include `low`, `medium`, `high`, and `max`.\n" +
  `Now the system is invoked with \`thinking_effort=${effort}\`.`;

/** Arguments that were given as JSON `text` keep their spelling. */
function writeCall(call: Call, index: number, text = writeJson(call.arguments)): Markup {
  const args = rawMembersOf(text).map(([key, json]) => {
    const value = parseJson(json);
    return tag("argument", typeof value === "string" ? value : json, { key, type: jsonTypeOf(value) });
  });
  return tag("call", args, { tool: call.name, index });
}

/** Kimi K3.1, which keeps all reasoning with thinking on and has none with it off. */
export function kimiK31({ thinking = true, effort = "max" }: Settings): Format {
  const opening = [open("message", { role: "assistant" }), open(thinking ? "think" : "response")];

  function reply(message: Message, texts: (string | undefined)[]): Turn {
    const calls = message.calls.map((call, i) => writeCall(call, i + 1, texts[i]));
    const body = [
      thinking ? [message.reasoning, close("think"), open("response")] : "",
      [content(message), close("response")],
      calls.length > 0 ? tag("tools", calls) : "",
      END,
    ];
    return { reply: { message, opening, body } };
  }

  return {
    accepts: { thinking: [true, false], effort: ["low", "medium", "high", "max", "unset"] },
    markers: ["<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>"],
    stop: { markers: ["<|end_of_msg|>"] },
    vision: { count: IMAGE_TOKENS.kimi_k31, markers: MEDIA_MARKERS },
    turns(chat) {
      const turns: Turn[] = [];
      if (chat.tools.length > 0) turns.push(say({ role: "system", type: "tool-declare" }, declare(chat.tools)));
      if (thinking && effort !== "unset")
        turns.push(say({ role: "system", type: "thinking-effort" }, effortNote(effort)));
      let [calls, index]: [Call[], number] = [[], 0];
      for (const message of chat.messages) {
        const { role, name, answers } = message;
        if (role === "assistant") {
          [calls, index] = [message.calls, 0];
          turns.push(reply(message, argumentTexts(chat, message)));
        } else if (role === "tool") {
          const tool = answers?.name || (calls[index]?.name ?? "");
          turns.push(say({ role, tool, index: ++index }, content(message)));
        } else turns.push(say({ role, name }, content(message)));
      }
      return turns;
    },
    opening: () => opening,
    read: kimiTagReader(thinking),
  };
}
