import type { ChatContentPart, ChatMessage } from "../chat/index.js";
import { invalid } from "../runtime/core/errors.js";
import { isRecord } from "../runtime/core/validation.js";
import type { Call, Message } from "./types.js";

type Part = Exclude<Message["content"], string>[number];
type ToolOutput = Extract<Part, { type: "tool-result" }>["output"];
type Content = string | readonly ChatContentPart[];

/** The AI SDK's prompt as chat messages. */
export function toMessages(call: Call): ChatMessage[] {
  const messages: ChatMessage[] = [];
  for (const { role, content } of call.prompt) {
    let open: ChatMessage | undefined;
    const current = (): ChatMessage => {
      open ??= { role, content: "" };
      if (messages.at(-1) !== open) messages.push(open);
      return open;
    };
    for (const part of typeof content === "string" ? [{ type: "text", text: content } as const] : content) {
      if (part.type === "text") current().content = append(open?.content ?? "", part.text);
      else if (part.type === "reasoning") current().reasoning_content = (open?.reasoning_content ?? "") + part.text;
      else if (part.type === "tool-call") {
        // After a failed call, `input` is whatever the model wrote, such as broken JSON or a list. No format can write
        // that as arguments, and the error that follows it tells the model what was wrong.
        const called = { name: part.toolName, arguments: isRecord(part.input) ? part.input : {} };
        current().tool_calls = [...(open?.tool_calls ?? []), { id: part.toolCallId, function: called }];
      } else if (part.type === "tool-result") {
        const { toolCallId, toolName: name, output } = part;
        messages.push({ role: "tool", tool_call_id: toolCallId, name, content: resultContent(output, name) });
        // A tool that another provider ran has its result in the middle of the assistant's message.
        open = undefined;
      } else if (part.type !== "tool-approval-response") {
        current().content = append(open?.content ?? "", toImage(part, `A message of the ${role}`));
      }
    }
  }
  return withSystem(messages, jsonInstruction(call.responseFormat));
}

/** Content stays a string until it holds an image. */
function append(content: Content, more: string | ChatContentPart): Content {
  if (typeof content === "string" && typeof more === "string") return content + more;
  const parts = typeof content === "string" ? [content] : content;
  return [...parts, more]
    .filter(Boolean)
    .map((part) => (typeof part === "string" ? { type: "text", text: part } : part));
}

function toImage(
  part: { type: string; mediaType?: string | undefined; data?: unknown },
  where: string,
): ChatContentPart {
  const { type, mediaType } = part;
  // Version 7 of the AI SDK wraps the data in an object that says which kind it is.
  const data = isRecord(part.data) && "type" in part.data ? (part.data.data ?? part.data.url) : part.data;
  const isImage = type.startsWith("image") || mediaType?.startsWith("image");
  if (isImage && data instanceof Uint8Array) return { type: "image_url", image_url: { url: data } };
  if (isImage && typeof data === "string" && !/^\w+:/.test(data.slice(0, 20))) {
    return { type: "image_url", image_url: { url: `data:${mediaType};base64,${data}` } };
  }
  const link = String(data ?? (part as { url?: unknown }).url);
  if (isImage && link.startsWith("data:")) return { type: "image_url", image_url: { url: link } };
  throw invalid(`${where} has a part of type ${type}${mediaType ? ` (${mediaType})` : ""}.`, {
    hint: isImage
      ? "Links are never fetched. Pass the image's bytes or a data URL."
      : "Chat formats take no audio or files: leave it out, or pass what it says as text.",
    param: "messages",
  });
}

function resultContent(output: ToolOutput, tool: string): Content {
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
      return output.value.reduce<Content>((content, part, i) => {
        if (part.type !== "text") return append(content, toImage(part, where));
        return append(content, output.value[i - 1]?.type === "text" ? `\n${part.text}` : part.text);
      }, "");
    default:
      return [toImage(output, where)];
  }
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
