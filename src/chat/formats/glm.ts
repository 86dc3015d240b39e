// In GLM nothing closes a turn, so the model ends a reply by writing the next turn's marker.
import { IMAGE_TOKENS } from "../image-tokens.js";
import { writeBare, writeJson } from "../json.js";
import { type Markup, markup, THINK_TAGS } from "../markup.js";
import type { Message } from "../messages.js";
import { strip } from "../python.js";
import { readBareArgument } from "../reading/arguments.js";
import { type CallSyntax, taggedReader } from "../reading/tagged.js";
import { asCall, type Call, type Tool } from "../tools.js";
import { type Format, isResult, runsOf, type Settings, type Turn, writeContent } from "./format.js";

const ROLES = { system: "<|system|>", user: "<|user|>", assistant: "<|assistant|>", tool: "<|observation|>" };
const EFFORTS: Record<string, string> = { low: "Low", high: "High", max: "Max" };
const OPENING = markup`<|assistant|><think>`;

const CALLS = {
  markers: ["<tool_call>", "</tool_call>"],
  repeated: ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
  decode([head = "", ...fields], tools) {
    const name = head.trim();
    const tool = tools.find((tool) => tool.name === name);
    const args = new Map<string, unknown>();
    for (let i = 0; i < fields.length; i += 4) {
      const [key = "", afterKey = "", value = "", afterValue = ""] = fields.slice(i, i + 4);
      if (afterKey.trim() || afterValue.trim()) return undefined;
      args.set(key, readBareArgument(value, key, tool, false));
    }
    // Without any argument marker, a call in another syntax would pass for a name.
    return /[\n{(<]/.test(name) && !tool ? undefined : asCall(name, args);
  },
} satisfies CallSyntax;

const describe = ({ strict: _, defer_loading, ...tool }: Tool): string => (defer_loading ? "" : `${writeJson(tool)}\n`);

const declare = (tools: Tool[]): Markup => markup`<|system|>
# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
${tools.map(describe)}</tools>

For each function call, output the function name and arguments within the following XML format:
<tool_call>{function-name}<arg_key>{arg-key-1}</arg_key><arg_value>{arg-value-1}</arg_value><arg_key>{arg-key-2}</arg_key><arg_value>{arg-value-2}</arg_value>...</tool_call>`;

function writeCall(call: Call): Markup {
  const args = [...call.arguments].map(
    ([key, value]) => markup`<arg_key>${key}</arg_key><arg_value>${writeBare(value)}</arg_value>`,
  );
  return markup`<tool_call>${call.name}${args}</tool_call>`;
}

const content = (message: Message): Markup =>
  writeContent(message, (image) => markup`<|begin_of_image|>${image}<|end_of_image|>`);

/** The role whose marker ends a reply. */
const nextRole = ({ calls }: Message): Message["role"] => (calls.length > 0 ? "tool" : "user");

/** Whether a message's marker is the one that ended the reply before it. */
const isOpenedBy = (previous: Message | undefined, message: Message | undefined): boolean =>
  previous?.role === "assistant" && nextRole(previous) === message?.role;

/** GLM-5.3, which always thinks and keeps all reasoning. */
export function glm53({ effort = "max", history }: Settings): Format {
  function turn(run: [Message, ...Message[]], previous: Message | undefined, next: Message | undefined): Turn {
    const [message] = run;
    const { role } = message;
    if (role !== "assistant") {
      const results = (): Markup => run.map((result) => markup`<tool_response>${content(result)}</tool_response>`);
      const marker = isOpenedBy(previous, message) ? "" : { trusted: ROLES[role] };
      return { text: [marker, role === "tool" ? results() : content(message)], startsRound: role === "user" };
    }
    const stop = { trusted: ROLES[nextRole(message)] };
    const shared = isOpenedBy(message, next);
    const answer = markup`</think>${strip(message.content)}${message.calls.map(writeCall)}${shared ? stop : ""}`;
    return {
      reply: { message, opening: OPENING, body: [message.reasoning, answer], closing: shared ? "" : stop },
      old: history === "drop" ? [OPENING, answer] : undefined,
    };
  }

  return {
    accepts: { thinking: [true], effort: Object.keys(EFFORTS), history: ["template", "keep", "drop"] },
    markers: [
      ...["[gMASK]", "<sop>", "<|endoftext|>", "<tool_response>", "</tool_response>"],
      ...[...Object.values(ROLES), ...CALLS.markers, ...CALLS.repeated, ...THINK_TAGS],
    ],
    stop: { markers: [ROLES.user, ROLES.tool, "<|endoftext|>"] },
    vision: { count: IMAGE_TOKENS.glm5_3, markers: ["<|begin_of_image|>", "<|end_of_image|>"], textOnly: /GLM-5\.3$/i },
    turns({ messages, tools }) {
      const head = markup`[gMASK]<sop><|system|>Reasoning Effort: ${EFFORTS[effort] ?? ""}`;
      const runs = runsOf(messages, isResult);
      return [
        { text: [head, tools.length > 0 ? declare(tools) : ""] },
        ...runs.map((run, i) => turn(run, runs[i - 1]?.[0], runs[i + 1]?.[0])),
      ];
    },
    opening: () => OPENING,
    read: taggedReader({ opened: true, syntax: CALLS }),
  };
}
