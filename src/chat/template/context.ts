import { writeJson } from "../json.js";
import type { Chat } from "../messages.js";
import type { Call } from "../tools.js";

/** The points on which templates disagree about a message that calls tools. */
export interface CallShape {
  /** Arguments are JSON text, not an object. */
  textArguments?: boolean;
  /** Empty content is null. */
  nullContent?: boolean;
  /** Kimi's templates print only the id, and count on it to hold the tool's name. */
  namedIds?: boolean;
}

/** A conversation as the `messages` and `tools` that a template expects. */
export function toContext({ messages, tools }: Chat, shape: CallShape): { messages: object[]; tools: object[] | null } {
  const ids = new Map<Partial<Call>, string | undefined>();
  const writeCall = (call: Call): object => {
    const id = shape.namedIds ? `functions.${call.name}:${ids.size}` : call.id;
    ids.set(call, id);
    const args = shape.textArguments ? writeJson(call.arguments) : call.arguments;
    return { type: "function", id, function: { name: call.name, arguments: args } };
  };
  return {
    messages: messages.map(({ role, name, content, reasoning, calls, answers }) => {
      const id = answers && (ids.get(answers) ?? answers.id);
      // Templates test for the presence of a key, so empty ones are left out.
      return {
        role,
        content: calls.length > 0 && shape.nullContent ? content || null : content,
        ...(reasoning && { reasoning_content: reasoning, thinking: reasoning }),
        ...(calls.length > 0 && { tool_calls: calls.map(writeCall) }),
        ...(name && { name }),
        ...(answers?.name && { name: answers.name }),
        ...(id && { tool_call_id: id }),
      };
    }),
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : null,
  };
}
