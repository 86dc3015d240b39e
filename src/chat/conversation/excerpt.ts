// A turn changes only the end of a prompt, so that change can be worked out on a short excerpt of the conversation.
import { isDeepStrictEqual } from "node:util";
import type { ChatMessage, ChatTool } from "../message-types.js";
import { callId, numberedCall } from "../tools.js";
import type { Renderer } from "../types.js";
import type { Node } from "./history.js";
import { commonPrefix, ImageTable, unlessRefused, Writer } from "./writer.js";

/** A conversation this short is rendered whole. */
const SHORT = 8;
const QUESTION: ChatMessage = { role: "user", content: "?" };

/**
 * Messages that can stand in for the first `end` of `path`: the opening system messages, and the current exchange,
 * which begins after the assistant's last answer without calls. No format rewrites anything older. Where nothing before
 * `end` can be rewritten, `minimal` leaves out the exchange too.
 */
export function excerpt(renderer: Renderer, path: readonly Node[], end: number, minimal: boolean): ChatMessage[] {
  const messages = (from: number, to: number): ChatMessage[] => path.slice(from, to).map(({ message }) => message);
  if (end <= SHORT || !isLocal(renderer, Boolean(path.at(-1)?.calls))) return messages(0, end);
  const roleAt = (i: number): string | undefined => path[i]?.message.role;
  let system = 0;
  while (system < end && (roleAt(system) === "system" || roleAt(system) === "developer")) system++;
  if (minimal) return [...messages(0, system), QUESTION];

  const startsExchange = (i: number): boolean =>
    roleAt(i) === "user" && roleAt(i - 1) === "assistant" && !path[i - 1]?.message.tool_calls?.length;
  let start = Math.max(end - 1, system);
  while (start > system && !startsExchange(start)) start--;
  return [...messages(0, system), ...messages(start, end)];
}

const [localWithCalls, localWithoutCalls] = [new WeakMap<Renderer, boolean>(), new WeakMap<Renderer, boolean>()];

/** Whether a format writes a turn the same way however many came before. A template that numbers turns does not. */
function isLocal(renderer: Renderer, withCalls: boolean): boolean {
  const local = withCalls ? localWithCalls : localWithoutCalls;
  const known = local.get(renderer);
  if (known !== undefined) return known;
  const tool: ChatTool = {
    type: "function",
    function: { name: "f", description: "F", parameters: { type: "object" } },
  };
  const call = (position: number): ChatMessage[] => [
    { role: "assistant", tool_calls: [numberedCall(position, { name: "f", arguments: { a: 1 } })] },
    { role: "tool", tool_call_id: callId(position), content: "1" },
  ];
  const answer: ChatMessage[] = [{ role: "assistant", content: "A" }, QUESTION];

  const agrees = (tools: ChatTool[], past: ChatMessage[], steps: ChatMessage[][]): boolean => {
    const writer = new Writer(renderer, tools, new ImageTable());
    const change = (context: ChatMessage[], step: ChatMessage[]): number[][] => {
      const [before, after] = [writer.prompt(context), writer.prompt([...context, ...step])];
      const shared = commonPrefix(before, after);
      return [before.slice(shared), after.slice(shared)];
    };
    return steps.every((step) => isDeepStrictEqual(change([QUESTION], step), change([QUESTION, ...past], step)));
  };
  const answers = Array.from({ length: SHORT }, () => answer).flat();
  const check = withCalls
    ? () => agrees([tool], [...call(0), ...answers], [call(1), answer])
    : () => agrees([], answers, [answer]);
  const result = unlessRefused(check) ?? false;
  local.set(renderer, result);
  return result;
}
