import { invalid } from "../../runtime/core/errors.js";
import { writeJson } from "../json.js";
import { type Markup, markup } from "../markup.js";
import type { Message } from "../messages.js";
import { readHarmony } from "../reading/harmony.js";
import { type Format, splitSystem, type Turn } from "./format.js";
import { declareNamespace } from "./gpt-oss-tools.js";

const ASSISTANT = markup`<|start|>assistant`;
const ROUTING = "Calls to these tools must go to the commentary channel: 'functions'.";

const identity = (
  date: string,
  effort: string | number,
): string => `You are ChatGPT, a large language model trained by OpenAI.
Knowledge cutoff: 2024-06
Current date: ${date}

Reasoning: ${effort}

# Valid channels: analysis, commentary, final. Channel must be included for every message.`;

const say = (role: string, text: string): Turn => ({ text: markup`<|start|>${role}<|message|>${text}<|end|>` });

const instructions = (text: string): string => `# Instructions\n\n${text}\n\n`;

function address(name: string | undefined, field: string): string {
  if (name && /^[^\s<]+$/.test(name)) return `functions.${name}`;
  throw invalid(`${field} must name a tool, without spaces or "<", for gpt-oss to address it.`);
}

function answer({ at, content, reasoning, calls }: Message, end: Markup): Markup {
  const aside = (channel: string, text: string): Markup =>
    text && markup`<|channel|>${channel}<|message|>${text}<|end|>${ASSISTANT}`;
  if (calls.length === 0) return markup`${aside("analysis", reasoning)}<|channel|>final<|message|>${content}${end}`;
  const written = calls.map((call, i) => [
    i > 0 ? ASSISTANT : "",
    ` to=${address(call.name, `${at}.tool_calls[${i}].function.name`)}`,
    markup`<|channel|>commentary <|constrain|>json<|message|>${writeJson(call.arguments)}<|call|>`,
  ]);
  return [aside("analysis", reasoning), aside("commentary", content), written];
}

function turn(message: Message): Turn {
  const { at, role, content, answers } = message;
  if (role === "system") return say("developer", instructions(content));
  if (role === "user") return say(role, content);
  if (role === "assistant") {
    const reply = { message, opening: ASSISTANT, body: answer(message, markup`<|return|>`) };
    return { reply, text: [ASSISTANT, answer(message, markup`<|end|>`)] };
  }
  const tool = address(answers?.name, `${at}.name, or the call with its tool_call_id,`);
  return { text: markup`<|start|>${tool} to=assistant<|channel|>commentary<|message|>${content}<|end|>` };
}

/** OpenAI's Harmony format. The model's standard system prompt is written only if there is an effort to put in it. */
export const gptOss = (date: string, effort: string | number | undefined): Format => ({
  accepts: { thinking: [true], effort: ["low", "medium", "high"] },
  markers: ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|return|>", "<|call|>"],
  stop: { markers: ["<|return|>", "<|call|>"] },
  alwaysSplits: true,
  turns(chat) {
    const { tools } = chat;
    const [first, messages] = splitSystem(chat);
    const system = [effort && identity(date, effort), tools.length > 0 && ROUTING].filter(Boolean);
    const developer =
      (first?.content ? instructions(first.content) : "") + (tools.length > 0 ? declareNamespace(tools) : "");
    return [
      ...(system.length > 0 ? [say("system", system.join("\n"))] : []),
      ...(developer ? [say("developer", developer)] : []),
      ...messages.map(turn),
    ];
  },
  opening: () => ASSISTANT,
  read: readHarmony,
});
