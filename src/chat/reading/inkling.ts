import type { Reader, Reading } from "../codec.js";
import { parseJson } from "../json.js";
import { asCall } from "../tools.js";
import { type Span, spell, splitAt } from "../vocabulary.js";

const FIELDS = new Map<string | undefined, "content" | "reasoning">([
  ["<|content_text|>", "content"],
  ["<|content_thinking|>", "reasoning"],
]);

/** Reads Inkling, whose reply is a series of blocks that each hold reasoning, text or one call. */
export const readInkling: Reader = (spans, { ending }) => {
  const reading: Reading = { content: "", reasoning: "", calls: [], unparsed: [] };
  for (const [i, { parts, end }] of splitAt(spans, ["<|end_message|>"]).entries()) {
    const body = bodyOf(parts, i === 0);
    const field = FIELDS.get(body?.marker);
    const json = body?.marker === "<|content_invoke_tool_json|>" && end ? parseJson(body.text) : undefined;
    const call = json instanceof Map ? asCall(json.get("name"), json.get("args")) : undefined;
    // A reply that was cut off keeps the text of its open block. One that ended there is malformed.
    if (body && field && (end || !ending)) reading[field] += body.text;
    else if (call) reading.calls.push(call);
    else if (end || spell(parts)) reading.unparsed.push(spell(parts) + (end ?? ""));
  }
  return reading;
};

/** The kind and payload of a well-formed block. The first block's role marker may have been part of the prompt. */
function bodyOf(parts: Span[], first: boolean): Span | undefined {
  const [before, role, body] = parts;
  if (parts.length === 2 && first) return role;
  return parts.length === 3 && !before?.text && role?.marker === "<|message_model|>" ? body : undefined;
}
