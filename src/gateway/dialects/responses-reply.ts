// OpenAI's Responses: writing a reply, plain or as a stream.
import { replyText } from "../../chat/conversation/reply.js";
import type { ChatCompletion } from "../../chat/index.js";
import { clock } from "../../runtime/core/clock.js";
import { type CommonBody, type Fields, namedEvent, newId } from "./dialect.js";

/** A request whose top-level fields have been checked. */
export interface ResponsesBody extends CommonBody {
  input: string | unknown[];
  instructions?: string;
  previous_response_id?: string;
  tool_choice?: unknown;
  parallel_tool_calls?: boolean;
  max_output_tokens?: number;
  reasoning?: { effort?: string | null };
  text?: { format?: { type?: unknown } };
  include?: unknown[];
  store?: unknown;
  metadata?: unknown;
}

type Part = Fields & { text: string };
type Item = { id: string } & (
  | { type: "reasoning"; summary: [Part]; encrypted_content: string | undefined }
  | { type: "message"; role: "assistant"; status: string; content: [Part] }
  | { type: "function_call"; status: string; call_id: string; name: string; arguments: string }
);
type ModelResponse = Fields & { id: string; status: "completed" | "incomplete"; output: Item[] };

export function toResponse(body: ResponsesBody, completion: ChatCompletion): ModelResponse {
  const { reasoning_content: reasoning, tool_calls = [] } = completion.message;
  const status = completion.finish_reason === "length" ? "incomplete" : "completed";
  const text = replyText(completion);
  const output: Item[] = [];
  if (reasoning) {
    const id = newId("rs_");
    // Clients that store nothing send a reasoning item back only if it has this field. They never read it.
    const encrypted_content = body.include?.includes("reasoning.encrypted_content") ? id : undefined;
    output.push({ id, type: "reasoning", summary: [{ type: "summary_text", text: reasoning }], encrypted_content });
  }
  // Given neither text nor a call, an agent would ask again indefinitely.
  if (text || tool_calls.length === 0) {
    const part = { type: "output_text", text, annotations: [], logprobs: [] };
    output.push({ id: newId("msg_"), type: "message", role: "assistant", status, content: [part] });
  }
  for (const { id: call_id, function: called } of tool_calls) {
    output.push({ id: newId("fc_"), type: "function_call", status: "completed", call_id, ...called });
  }
  const { prompt_tokens, cached_tokens, completion_tokens } = completion.usage;
  return {
    id: newId("resp_"),
    object: "response",
    created_at: Math.floor(clock.date() / 1000),
    model: body.model ?? "",
    status,
    error: null,
    incomplete_details: status === "incomplete" ? { reason: "max_output_tokens" } : null,
    output,
    instructions: body.instructions ?? null,
    previous_response_id: body.previous_response_id ?? null,
    metadata: body.metadata ?? {},
    tools: body.tools ?? [],
    tool_choice: body.tool_choice ?? "auto",
    parallel_tool_calls: true,
    usage: {
      input_tokens: prompt_tokens,
      input_tokens_details: { cached_tokens },
      output_tokens: completion_tokens,
      // Typed clients require this field. Reasoning is not counted apart from the rest of the output.
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: prompt_tokens + completion_tokens,
    },
  };
}

/** Each client builds its result from different events, so none may be left out. */
export function toStream(response: ModelResponse): string {
  const events: string[] = [];
  const emit = (name: string, ...fields: Fields[]): void => {
    events.push(namedEvent(Object.assign({ type: `response.${name}`, sequence_number: events.length }, ...fields)));
  };
  const begun = { ...response, status: "in_progress", incomplete_details: null, output: [], usage: null };
  emit("created", { response: begun });
  emit("in_progress", { response: begun });
  for (const [output_index, item] of response.output.entries()) {
    const place = { output_index, item_id: item.id };
    const emitText = (partName: string, textName: string, part: Part, fields: Fields): void => {
      emit(`${partName}.added`, place, fields, { part: { ...part, text: "" } });
      emit(`${textName}.delta`, place, fields, { delta: part.text });
      emit(`${textName}.done`, place, fields, { text: part.text });
      emit(`${partName}.done`, place, fields, { part });
    };
    if (item.type === "reasoning") {
      emit("output_item.added", { output_index, item: { ...item, summary: [] } });
      emitText("reasoning_summary_part", "reasoning_summary_text", item.summary[0], { summary_index: 0 });
    } else if (item.type === "message") {
      emit("output_item.added", { output_index, item: { ...item, status: "in_progress", content: [] } });
      emitText("content_part", "output_text", item.content[0], { content_index: 0, logprobs: [] });
    } else {
      emit("output_item.added", { output_index, item: { ...item, status: "in_progress", arguments: "" } });
      emit("function_call_arguments.delta", place, { delta: item.arguments });
      emit("function_call_arguments.done", place, { name: item.name, arguments: item.arguments });
    }
    emit("output_item.done", { output_index, item });
  }
  emit(response.status, { response });
  return events.join("");
}
