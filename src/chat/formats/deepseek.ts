import { invalid } from "../../runtime/core/errors.js";
import { parseJson, writeJson } from "../json.js";
import { type Markup, markup, THINK_TAGS, withThinkTags } from "../markup.js";
import type { Message } from "../messages.js";
import { type CallSyntax, taggedReader } from "../reading/tagged.js";
import { asCall, type Tool } from "../tools.js";
import type { Format, RenderedMessage } from "./format.js";

const SECTION = ["<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"];

/** Calls as DeepSeek V3.1 writes them. */
export const DEEPSEEK_CALLS: CallSyntax = {
  section: SECTION,
  markers: ["<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"],
  decode: ([name, args = ""]) => asCall(name, parseJson(args)),
};

const describe = ({ name, description = "", parameters = {} }: Tool): string =>
  `### ${name}\nDescription: ${description}\n\nParameters: ${writeJson(parameters)}\n`;

const declare = (tools: Tool[]): Markup => markup`

## Tools
You have access to the following tools:

${tools.map(describe)}
IMPORTANT: ALWAYS adhere to this exact format for tool use:
<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>tool_call_name<｜tool▁sep｜>tool_call_arguments<｜tool▁call▁end｜><｜tool▁calls▁end｜>

Where:
- \`tool_call_name\` must be an exact match to one of the available tools
- \`tool_call_arguments\` must be valid JSON that strictly follows the tool's Parameters Schema
- For multiple tool calls, chain them directly without separators or spaces`;

function answer({ content, calls }: Message): Markup {
  const written = calls.map(
    (call) => markup`<｜tool▁call▁begin｜>${call.name}<｜tool▁sep｜>${writeJson(call.arguments)}<｜tool▁call▁end｜>`,
  );
  const section = calls.length > 0 ? markup`<｜tool▁calls▁begin｜>${written}<｜tool▁calls▁end｜>` : "";
  return markup`${content}${section}<｜end▁of▁sentence｜>`;
}

/** After a tool result the assistant's turn just goes on, with no header. */
const header = (previous: Message | undefined, open: boolean): Markup =>
  previous?.role === "tool" ? "" : open ? markup`<｜Assistant｜><think>` : markup`<｜Assistant｜></think>`;

/** DeepSeek V3.1, in its mode with `thinking` or in the one without, which never shows reasoning. */
export function deepseek(thinking: boolean): Format {
  const thought = ({ reasoning }: Message): Markup =>
    thinking && reasoning ? markup`<think>${reasoning}</think>` : "";

  function turn(message: Message, previous: Message | undefined): RenderedMessage {
    const { at, role, content, calls } = message;
    if (role === "system")
      throw invalid(`${at}.role cannot be system: DeepSeek takes system messages only at the start.`);
    if (role === "user") return { header: markup`<｜User｜>`, body: withThinkTags(content) };
    if (role === "tool")
      return { header: markup`<｜tool▁output▁begin｜>`, body: markup`${content}<｜tool▁output▁end｜>` };
    return {
      header: header(previous, false),
      body: [calls.length > 0 ? thought(message) : "", answer(message)],
      message,
    };
  }

  return {
    markers: [
      ...["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"],
      ...["<｜tool▁output▁begin｜>", "<｜tool▁output▁end｜>", ...SECTION, ...DEEPSEEK_CALLS.markers, ...THINK_TAGS],
    ],
    stop: { markers: ["<｜end▁of▁sentence｜>"] },
    rewritesHistory: thinking,
    history({ messages, tools }) {
      const rest = [...messages];
      const system: string[] = [];
      while (rest[0]?.role === "system") system.push(rest.shift()?.content ?? "");
      const body = [withThinkTags(system.join("\n\n")), tools.length > 0 ? declare(tools) : ""];
      return [
        { header: markup`<｜begin▁of▁sentence｜>`, body },
        ...rest.map((message, i) => turn(message, rest[i - 1])),
      ];
    },
    opening: ({ messages }) => header(messages.at(-1), thinking),
    reply(message, { messages }) {
      const opened = thinking && messages.at(-1)?.role !== "tool";
      return [opened ? markup`${message.reasoning}</think>` : thought(message), answer(message)];
    },
    read: taggedReader({ opened: thinking, syntax: DEEPSEEK_CALLS }),
  };
}
