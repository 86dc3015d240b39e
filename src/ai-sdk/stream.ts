import type { ReplyPart, Result, StreamPart } from "./types.js";

/** A finished reply as a stream. The service sends nothing before a sample ends, so each part comes in one piece. */
export function toStream(result: Omit<Result, "content"> & { content: ReplyPart[] }): ReadableStream<StreamPart> {
  const { content, warnings, response, usage, finishReason, providerMetadata = {} } = result;
  const parts: StreamPart[] = [
    { type: "stream-start", warnings },
    { type: "response-metadata", ...response },
    ...content.flatMap(streamed),
    { type: "finish", usage, finishReason, providerMetadata },
  ];
  return new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
}

function streamed(part: ReplyPart, index: number): StreamPart[] {
  if (part.type === "tool-call") {
    const { toolCallId: id, toolName, input } = part;
    return [
      { type: "tool-input-start", id, toolName },
      { type: "tool-input-delta", id, delta: input },
      { type: "tool-input-end", id },
      part,
    ];
  }
  const id = String(index);
  return [
    { type: `${part.type}-start`, id },
    { type: `${part.type}-delta`, id, delta: part.text },
    { type: `${part.type}-end`, id },
  ];
}
