import type { ChatMessage } from "../chat/index.js";
import { invalid } from "../runtime/core/errors.js";
import { isUnedited } from "./arguments.js";
import type { Call, Message } from "./types.js";

type Part = Exclude<Message["content"], string>[number];
type ToolOutput = Extract<Part, { type: "tool-result" }>["output"];

/** The AI SDK's prompt as chat messages. `written` has the arguments of earlier calls as the model gave them, by id. */
export function toMessages(call: Call, written: ReadonlyMap<string, string> = new Map()): ChatMessage[] {
  const ids = new Map<string, string>();
  // Some templates print ids, and random ones would make the same conversation a different prompt every time.
  const numbered = (id: string): string => {
    if (!ids.has(id)) ids.set(id, `call${String(ids.size).padStart(5, "0")}`);
    return ids.get(id) as string;
  };
  const argumentsOf = ({ toolCallId, toolName, input }: Extract<Part, { type: "tool-call" }>): string | object => {
    const text = written.get(toolCallId);
    const tool = call.tools?.find(({ name }) => name === toolName);
    const schema = tool?.type === "function" ? tool.inputSchema : undefined;
    return text !== undefined && isUnedited(JSON.parse(text), input, schema) ? text : (input as object);
  };

  const messages: ChatMessage[] = [];
  for (const { role, content } of call.prompt) {
    let open: ChatMessage | undefined;
    const current = (): ChatMessage => {
      open ??= { role, content: "" };
      if (messages.at(-1) !== open) messages.push(open);
      return open;
    };
    for (const part of typeof content === "string" ? [{ type: "text", text: content } as const] : content) {
      if (part.type === "text") current().content += part.text;
      else if (part.type === "reasoning") current().reasoning_content = (open?.reasoning_content ?? "") + part.text;
      else if (part.type === "tool-call") {
        const called = { name: part.toolName, arguments: argumentsOf(part) };
        current().tool_calls = [...(open?.tool_calls ?? []), { id: numbered(part.toolCallId), function: called }];
      } else if (part.type === "tool-result") {
        const { toolCallId, toolName: name, output } = part;
        messages.push({ role: "tool", tool_call_id: numbered(toolCallId), name, content: resultText(output, name) });
        // A tool that another provider ran has its result in the middle of the assistant's message.
        open = undefined;
      } else if (part.type !== "tool-approval-response") refuse(part, `A message of the ${role}`);
    }
  }
  return withSystem(messages, jsonInstruction(call.responseFormat));
}

function resultText(output: ToolOutput, tool: string): string {
  const where = `The result of the tool ${tool}`;
  switch (output.type) {
    case "text":
      return output.value;
    case "json":
      return JSON.stringify(output.value);
    // Chat formats have no flag for a failure, so the text has to say it.
    case "error-text":
      return /^\w*Error\b/.test(output.value) ? output.value : `Error: ${output.value}`;
    case "error-json":
      return `Error: ${JSON.stringify(output.value)}`;
    case "execution-denied":
      return `The call was denied${output.reason ? `: ${output.reason}` : "."}`;
    case "content":
      return output.value.map((part) => (part.type === "text" ? part.text : refuse(part, where))).join("\n");
    default:
      return refuse(output, where);
  }
}

function refuse({ type, mediaType }: { type: string; mediaType?: string | undefined }, where: string): never {
  throw invalid(
    `${where} has a part of type ${type}${mediaType ? ` (${mediaType})` : ""}. Chat formats take no images, audio or ` +
      "files: leave it out, or pass what it says as text.",
  );
}

function jsonInstruction(format: Call["responseFormat"]): string[] {
  if (format?.type !== "json") return [];
  const { name, description, schema } = format;
  const lines = [
    "Give your final answer as JSON, with nothing before or after it.",
    name && `Name: ${name}`,
    description && `Description: ${description}`,
    schema && `It must match this JSON Schema: ${JSON.stringify({ ...schema, $schema: undefined })}`,
  ];
  return [lines.filter(Boolean).join("\n")];
}

/** Makes one message of the opening system messages and `more`, because many templates allow no second one. */
function withSystem(messages: ChatMessage[], more: string[]): ChatMessage[] {
  const texts: unknown[] = [];
  while (messages[0]?.role === "system") texts.push(messages.shift()?.content);
  const content = [...texts, ...more].join("\n\n");
  return content ? [{ role: "system", content }, ...messages] : messages;
}
