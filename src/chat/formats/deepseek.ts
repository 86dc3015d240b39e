import { invalid } from "../../runtime/core/errors.js";
import { parseArguments, writeJson } from "../json.js";
import { type Markup, markup, THINK_TAGS, withThinkTags } from "../markup.js";
import type { Message } from "../messages.js";
import { type CallSyntax, taggedReader } from "../reading/tagged.js";
import { asCall, type Tool } from "../tools.js";
import type { Format, Turn } from "./format.js";

const SECTION = ["<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"];

/** Calls as DeepSeek V3.1 writes them. */
export const DEEPSEEK_CALLS: CallSyntax = {
  section: SECTION,
  markers: ["<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"],
  decode: ([name, args = ""]) => asCall(name, parseArguments(args)),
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
export function deepseekV3(thinking: boolean): Format {
  const thought = ({ reasoning }: Message): Markup =>
    thinking && reasoning ? markup`<think>${reasoning}</think>` : "";

  function turn(message: Message, previous: Message | undefined): Turn {
    const { at, role, content, reasoning, calls } = message;
    if (role === "system") {
      const param = `${at}.role`;
      throw invalid(`${param} cannot be system: DeepSeek takes system messages only at the start.`, { param });
    }
    if (role === "user") return { text: markup`<｜User｜>${withThinkTags(content)}` };
    if (role === "tool") return { text: markup`<｜tool▁output▁begin｜>${content}<｜tool▁output▁end｜>` };
    const opened = thinking && previous?.role !== "tool";
    const body = [opened ? markup`${reasoning}</think>` : thought(message), answer(message)];
    return {
      reply: { message, opening: header(previous, thinking), body },
      text: [header(previous, false), calls.length > 0 ? thought(message) : "", answer(message)],
    };
  }

  return {
    accepts: { thinking: [true, false] },
    markers: [
      ...["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"],
      ...["<｜tool▁output▁begin｜>", "<｜tool▁output▁end｜>", ...SECTION, ...DEEPSEEK_CALLS.markers, ...THINK_TAGS],
    ],
    stop: { markers: ["<｜end▁of▁sentence｜>"] },
    alwaysSplits: thinking,
    turns({ messages, tools }) {
      const rest = [...messages];
      const system: string[] = [];
      while (rest[0]?.role === "system") system.push(rest.shift()?.content ?? "");
      const head = [withThinkTags(system.join("\n\n")), tools.length > 0 ? declare(tools) : ""];
      return [
        { text: markup`<｜begin▁of▁sentence｜>${head}` },
        ...rest.map((message, i) => turn(message, rest[i - 1])),
      ];
    },
    opening: ({ messages }) => header(messages.at(-1), thinking),
    // The prompt opens no think block after a tool result, and a reader does not see the prompt.
    read: taggedReader({ opened: thinking && "sometimes", syntax: DEEPSEEK_CALLS }),
  };
}
