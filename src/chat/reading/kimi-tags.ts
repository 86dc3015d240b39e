// Reads Kimi K3.1's tags. `<|open|>name a="v"<|sep|>` opens an element and `<|close|>name<|sep|>` closes it.
import type { ReadCall, Reader, Reading } from "../codec.js";
import { parseJson } from "../json.js";
import { asCall } from "../tools.js";
import { type Span, spell } from "../vocabulary.js";

interface Element {
  name: string;
  attributes: Map<string, string>;
  text: string;
  children: Element[];
  /** Where it starts among the spans, and where it ends if it was closed. */
  start: number;
  end?: number;
  /** Markers inside it that are no tag, or that close nothing. */
  stray: string[];
}

/** A reader for replies to a prompt that opens `think`, or `response` if thinking is off. */
export const kimiTagReader =
  (thinking: boolean): Reader =>
  (spans, { ending }) => {
    const message = parseElements(spans, thinking ? "think" : "response");
    const reading: Reading = { content: "", reasoning: "", calls: [], unparsed: [...message.stray] };
    const source = ({ start, end = spans.length }: Element): string => spell(spans.slice(start, end));
    if (message.text.trim()) reading.unparsed.push(message.text);

    for (const element of message.children) {
      const { name, text, children, stray, end } = element;
      const field = name === "think" ? "reasoning" : name === "response" ? "content" : undefined;
      if (!field && name !== "tools") {
        reading.unparsed.push(source(element));
        continue;
      }
      if (field) reading[field] += text;
      else if (text.trim()) reading.unparsed.push(text);
      for (const child of children) {
        const call = field ? undefined : readCall(child);
        if (call) reading.calls.push(call);
        else reading.unparsed.push(source(child));
      }
      for (const marker of stray) reading.unparsed.push(marker);
      if (end === undefined && ending) reading.unparsed.push(`<|open|>${name}<|sep|>`);
    }
    return reading;
  };

function createElement(header: string, start: number): Element {
  const attributes = new Map<string, string>();
  for (const [, key = "", value = ""] of header.matchAll(/ (\w+)="([^"]*)"/g)) {
    attributes.set(key, value.replaceAll("&quot;", '"').replaceAll("&amp;", "&"));
  }
  return { name: header.split(" ", 1).join(), attributes, text: "", children: [], start, stray: [] };
}

/** The reply's `message` element, whose `first` child the prompt has opened. */
function parseElements(spans: Span[], first: string): Element {
  const [message, opened] = [createElement("message", 0), createElement(first, 0)];
  message.children.push(opened);
  const stack = [message, opened];
  const top = (): Element => stack.at(-1) ?? message;
  for (let i = 0; i < spans.length; i++) {
    const { marker, text } = spans[i] as Span;
    const isTag = spans[i + 1]?.marker === "<|sep|>";
    if (isTag && marker === "<|open|>") {
      const element = createElement(text, i++);
      top().children.push(element);
      stack.push(element);
    } else if (isTag && marker === "<|close|>" && text === stack.at(-1)?.name) {
      top().end = ++i + 1;
      stack.pop();
    } else if (marker) {
      top().stray.push(spell([{ marker, text }]) + (isTag ? "<|sep|>" : ""));
      if (!isTag) continue;
      i++;
    }
    top().text += (spans[i] as Span).text;
  }
  return message;
}

function readCall(call: Element): ReadCall | undefined {
  const intact = ({ end, stray }: Element): boolean => end !== undefined && stray.length === 0;
  if (call.name !== "call" || !intact(call) || call.text.trim()) return undefined;
  if (!call.children.every((child) => intact(child) && child.children.length === 0)) return undefined;

  const members: string[] = [];
  for (const { name, attributes, text } of call.children) {
    const key = attributes.get("key");
    const json = attributes.get("type") === "string" ? JSON.stringify(text) : text;
    if (name !== "argument" || key === undefined || parseJson(json) === undefined) break;
    members.push(`${JSON.stringify(key)}: ${json}`);
  }
  // A lone `json` element holds all of the arguments.
  const whole = call.children.length === 1 && call.children[0]?.name === "json" ? call.children[0].text : undefined;
  if (whole === undefined && members.length < call.children.length) return undefined;
  const text = whole ?? `{${members.join(", ")}}`;
  const read = asCall(call.attributes.get("tool"), parseJson(text));
  return read && { ...read, text };
}
