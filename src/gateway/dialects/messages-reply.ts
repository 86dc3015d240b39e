// Anthropic's Messages: writing a reply, plain or as a stream.
import { replyText } from "../../chat/conversation/reply.js";
import type { ChatCompletion } from "../../chat/index.js";
import { type CommonBody, type Fields, namedEvent } from "./dialect.js";

/** A content block as JSON, and as a stream gives it: an empty block, then the deltas that fill it. */
interface Block {
  json: string;
  start: Fields;
  deltas: Fields[];
}

const STOP_REASONS = { stop: "end_turn", other: "end_turn", tool_calls: "tool_use", length: "max_tokens" };

/** Clients drop a thinking block that has no signature. The gateway never reads it. */
const SIGNATURE = "tinkex";

export function writeMessage(
  id: string,
  { model = "", stream }: CommonBody,
  completion: ChatCompletion,
  stoppedAt: string | undefined,
): string {
  const { finish_reason, usage: counts } = completion;
  const blocks = toBlocks(completion);
  const stop =
    finish_reason === "stop" && stoppedAt
      ? { stop_reason: "stop_sequence", stop_sequence: stoppedAt }
      : { stop_reason: STOP_REASONS[finish_reason], stop_sequence: null };
  // Anthropic counts cached tokens apart from the input.
  const usage = {
    input_tokens: counts.prompt_tokens - counts.cached_tokens,
    cache_creation_input_tokens: 0,
    cache_read_input_tokens: counts.cached_tokens,
    output_tokens: counts.completion_tokens,
  };
  const head = { id, type: "message", role: "assistant", model };
  if (!stream) return withJson({ usage, ...head, ...stop }, "content", `[${blocks.map(({ json }) => json)}]`);

  const begun = { content: [], stop_reason: null, stop_sequence: null, usage: { ...usage, output_tokens: 0 }, ...head };
  const events = [
    { type: "message_start", message: begun },
    ...blocks.flatMap(({ start, deltas }, index) => [
      { type: "content_block_start", index, content_block: start },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: stop, usage },
    { type: "message_stop" },
  ];
  return events.map(namedEvent).join("");
}

function toBlocks(completion: ChatCompletion): Block[] {
  const { reasoning_content: thinking, tool_calls = [] } = completion.message;
  const text = replyText(completion);
  const blocks: Block[] = [];
  if (thinking) {
    blocks.push({
      json: JSON.stringify({ type: "thinking", thinking, signature: SIGNATURE }),
      start: { type: "thinking", thinking: "", signature: "" },
      deltas: [
        { type: "thinking_delta", thinking },
        { type: "signature_delta", signature: SIGNATURE },
      ],
    });
  }
  // Many programs read the last block without checking that there is one.
  if (text || tool_calls.length === 0) {
    const json = JSON.stringify({ type: "text", text });
    blocks.push({ json, start: { type: "text", text: "" }, deltas: [{ type: "text_delta", text }] });
  }
  for (const { id, function: called } of tool_calls) {
    const head = { type: "tool_use", id, name: called.name };
    blocks.push({
      json: withJson(head, "input", called.arguments),
      start: { input: {}, ...head },
      deltas: [{ type: "input_json_delta", partial_json: called.arguments }],
    });
  }
  return blocks;
}

/** Adds a field that is already JSON. Parsing a call's arguments here would round integers above 2^53. */
const withJson = (fields: Fields, name: string, json: string): string =>
  `${JSON.stringify(fields).slice(0, -1)},"${name}":${json}}`;
