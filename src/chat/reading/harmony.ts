import type { Reader } from "../codec.js";
import { parseArguments } from "../json.js";
import { asCall } from "../tools.js";
import { spell, splitAt } from "../vocabulary.js";

/** Reads gpt-oss, whose reply is a series of messages, each with a header that names a channel and perhaps a tool. */
export const readHarmony: Reader = (spans, { ending }) => {
  const reading: ReturnType<Reader> = { content: "", reasoning: "", calls: [], unparsed: [] };
  for (const { parts, end = ending } of splitAt(spans, ["<|end|>", "<|call|>"])) {
    const start = parts.findIndex(({ marker }) => marker === "<|message|>");
    const header = start < 0 ? "" : spell(parts.slice(0, start));
    const ours = /^(<\|start\|>assistant)?( to=|<\|channel\|>)/.test(header) && start === parts.length - 1;
    const channel = /<\|channel\|>(analysis|commentary|final)\b/.exec(header)?.[1];
    // The model names the recipient before the channel or after it.
    const recipient = /\bto=([^\s<]+)/.exec(header)?.[1];
    const text = parts[start]?.text ?? "";
    const call = recipient && end && asCall(/^functions\.(.+)/.exec(recipient)?.[1], parseArguments(text));

    if (ours && call) reading.calls.push(call);
    else if (ours && channel && !recipient && end !== "<|call|>") {
      const field = channel === "analysis" ? "reasoning" : "content";
      reading[field] += (reading[field] && text && "\n\n") + text;
    } else if (spell(parts)) reading.unparsed.push(spell(parts));
  }
  return reading;
};
