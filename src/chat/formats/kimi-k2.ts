import { IMAGE_TOKENS } from "../image-tokens.js";
import { parseArguments, writeJson } from "../json.js";
import { type Markup, markup, THINK_TAGS } from "../markup.js";
import type { Message } from "../messages.js";
import { type CallSyntax, taggedReader } from "../reading/tagged.js";
import { asCall, type Call, positionOf } from "../tools.js";
import { argumentTexts, type Format, inGivenOrder, type Settings, type Turn, writeContent } from "./format.js";
import { declareTypeScript } from "./kimi-k2-tools.js";

const SECTION = ["<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"];

/** Calls as Kimi K2 writes them. The tool's name appears only in the id, as `functions.NAME:N`. */
export const KIMI_CALLS: CallSyntax = {
  section: SECTION,
  markers: ["<|tool_call_begin|>", "<|tool_call_argument_begin|>", "<|tool_call_end|>"],
  decode([id = "", text = ""]) {
    const call = asCall(/^(?:functions\.)?(.+):\d+$/.exec(id.trim())?.[1], parseArguments(text));
    return call && { ...call, text: text.trim() || "{}" };
  },
};

/** The markers around an image, in both Kimi formats. */
export const MEDIA_MARKERS = ["<|media_begin|>", "<|media_content|>", "<|media_end|>"];

const ASSISTANT = markup`<|im_assistant|>assistant<|im_middle|><think>`;

const say = (opener: "system" | "user", header: string, body: Markup): Turn => ({
  text: markup`${{ trusted: `<|im_${opener}|>` }}${header}<|im_middle|>${body}<|im_end|>`,
});

const content = (message: Message): Markup =>
  writeContent(message, (image) => markup`<|media_begin|>image<|media_content|>${image}<|media_end|>\n`);

/** Kimi K2.6, which keeps reasoning until a reply has no calls. */
export function kimiK26({ thinking = true }: Settings): Format {
  const opening = thinking ? ASSISTANT : markup`${ASSISTANT}</think>`;

  function reply(message: Message, calls: Markup[]): Turn {
    const section = calls.length > 0 ? markup`<|tool_calls_section_begin|>${calls}<|tool_calls_section_end|>` : "";
    const answer = markup`${message.content}${section}<|im_end|>`;
    const reasoned = markup`${message.reasoning}</think>${answer}`;
    const old = markup`${ASSISTANT}</think>${answer}`;
    return {
      reply: { message, opening, body: thinking ? reasoned : answer },
      text: calls.length > 0 ? [ASSISTANT, reasoned] : old,
      old,
      startsRound: calls.length === 0,
    };
  }

  return {
    accepts: { thinking: [true, false] },
    markers: [
      ...["<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>", "<|im_end|>"],
      ...[...SECTION, ...KIMI_CALLS.markers, ...THINK_TAGS],
    ],
    stop: { markers: ["<|im_end|>"] },
    vision: { count: IMAGE_TOKENS.kimi_k26, markers: MEDIA_MARKERS },
    refusesReasoning: !thinking,
    turns(chat) {
      const ids = new Map<Partial<Call>, string>();
      const writeCall = (call: Call, position = ids.size, text = writeJson(call.arguments)): Markup => {
        const id = `functions.${call.name}:${position}`;
        ids.set(call, id);
        return markup`<|tool_call_begin|>${id}<|tool_call_argument_begin|>${text}<|tool_call_end|>`;
      };
      const turns = inGivenOrder(chat).map((message): Turn => {
        const { role, name, calls, answers = {} } = message;
        if (role === "system" || role === "user") return say(role, name ?? role, content(message));
        if (role === "tool") {
          const heading = `## Return of ${ids.get(answers) ?? answers.id ?? ""}\n`;
          return say("system", chat.sourceOf(message).given.name || role, [heading, content(message)]);
        }
        const given = chat.sourceOf(message).given.tool_calls;
        const texts = argumentTexts(chat, message);
        return reply(
          message,
          calls.map((call, i) => writeCall(call, positionOf(given?.[i]), texts[i])),
        );
      });
      return chat.tools.length > 0 ? [say("system", "tool_declare", declareTypeScript(chat.tools)), ...turns] : turns;
    },
    opening: () => opening,
    read: taggedReader({ opened: thinking, syntax: KIMI_CALLS }),
  };
}
