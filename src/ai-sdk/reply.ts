import { randomBytes } from "node:crypto";
import type { ChatTool, ParsedReply } from "../chat/index.js";
import type { Tokenizer } from "../index.js";
import { stopStrings } from "./settings.js";
import type { Call, Codec, ReplyPart, Result } from "./types.js";

/** Reads a reply's tokens into the AI SDK's parts. `raw` is the server's stop reason. */
export function readReply(
  { renderer, tokenizer }: Codec,
  tokens: number[],
  raw: string,
  call: Call,
  tools: ChatTool[],
): Pick<Result, "finishReason" | "providerMetadata"> & { content: ReplyPart[] } {
  let parsed = renderer.parse(tokens, { tools });
  if (parsed.status === "truncated" && raw === "stop") {
    parsed = renderer.parse(beforeStop(tokenizer, tokens, stopStrings(call)), { tools });
  }
  const { message, unparsed } = call.toolChoice?.type === "none" ? withoutCalls(parsed) : parsed;
  const answer = call.responseFormat?.type === "json" ? unfenced(message.content) : message.content;
  // Broken markup stays in the text, where the agent, its user and a reward function can all see it.
  const text = [answer, ...unparsed].filter(Boolean).join("\n");
  const calls = message.tool_calls ?? [];

  const content: ReplyPart[] = [];
  if (message.reasoning_content) content.push({ type: "reasoning", text: message.reasoning_content });
  if (text) content.push({ type: "text", text });
  for (const { name, arguments: input } of calls.map((each) => each.function)) {
    content.push({ type: "tool-call", toolCallId: `call_${randomBytes(12).toString("hex")}`, toolName: name, input });
  }
  const cutOff = raw === "length" && parsed.status === "truncated";
  const clean = unparsed.length === 0 && (raw === "stop" || raw === "length");
  const unified = cutOff ? "length" : calls.length > 0 ? "tool-calls" : clean ? "stop" : "other";
  return { content, finishReason: { unified, raw }, providerMetadata: { tinkex: { unparsed } } };
}

/** The tokens of the text before the first stop string, which may begin inside a token. They are only ever read. */
function beforeStop(tokenizer: Tokenizer, tokens: number[], stops: string[]): number[] {
  const text = tokenizer.decode(tokens);
  const wanted = text.slice(0, Math.min(...stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0)));
  const kept = [...tokens];
  while (!wanted.startsWith(tokenizer.decode(kept))) kept.pop();
  const rest = wanted.slice(tokenizer.decode(kept).length);
  return [...kept, ...tokenizer.encode(rest, { addSpecialTokens: false, splitSpecialTokens: true })];
}

/** A model may write a call although it was given no tools, and it must not be run. */
function withoutCalls({ message: { tool_calls = [], ...message }, unparsed, status }: ParsedReply): ParsedReply {
  const calls = tool_calls.map((call) => `${call.function.name}(${call.function.arguments})`);
  return { message, status, unparsed: [...unparsed, ...calls] };
}

/** Chat models put JSON in a code block however they are asked. */
const unfenced = (text: string): string => /^```(?:json)?\r?\n(.*)\n```$/is.exec(text.trim())?.[1] ?? text;
