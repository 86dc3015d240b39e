import { invalid } from "../../runtime/core/errors.js";
import type { Chat, Message } from "../messages.js";

/**
 * Templates skip what they do not know silently. To notice, this renders the chat with a label on each field.
 * Reasoning counts only in the `reply`, since hiding earlier reasoning is how most models are meant to be used.
 */
export function refuseOmissions(chat: Chat, render: (chat: Chat) => string, reply?: Message): void {
  const fields: string[] = [];
  const label = (text: string, field: string): string =>
    text.trim() ? `${text}_field${fields.push(field)}shown` : text;
  const messages = chat.messages.map((message): Message => {
    const { at, content, reasoning, calls } = message;
    return {
      ...message,
      content: label(content, `${at}.content`),
      reasoning: message === reply ? label(reasoning, `${at}.reasoning_content`) : reasoning,
      calls: calls.map((call, i) => ({ ...call, name: label(call.name, `${at}.tool_calls[${i}]`) })),
    };
  });
  const tools = chat.tools.map((tool, i) => ({ ...tool, name: label(tool.name, `tools[${i}]`) }));

  const shown = new Set(render({ messages, tools }).match(/(?<=_field)\d+(?=shown)/g));
  const omitted = fields.find((_, i) => !shown.has(String(i + 1)));
  if (omitted)
    throw invalid(`${omitted} cannot be written: the model's chat template leaves it out.`, { param: omitted });
}
