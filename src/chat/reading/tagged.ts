import type { Reader, Reading } from "../codec.js";
import { THINK_TAGS } from "../markup.js";
import type { Call, Tool } from "../tools.js";
import { type Span, spell } from "../vocabulary.js";

/** How a family writes a tool call. */
export interface CallSyntax {
  /** The markers of one call, in order. */
  markers: string[];
  /** The two markers around all of a reply's calls, if there are any. */
  section?: string[];
  /** Reads the texts between the call's markers. */
  decode(fields: string[], tools: Tool[]): Call | undefined;
}

interface TaggedOptions {
  /** Whether the prompt leaves a think block open. */
  opened?: boolean;
  syntax?: CallSyntax | undefined;
  /** Removes the whitespace that the format puts around content and reasoning. */
  tidy?(reading: Reading): Partial<Reading>;
}

/** A reader for replies of the usual shape: an optional think block, then content and calls. */
export const taggedReader =
  ({ opened = false, syntax, tidy }: TaggedOptions): Reader =>
  (spans, { ending, tools }) => {
    const reading: Reading = { content: "", reasoning: "", calls: [], unparsed: [] };
    const opens = spans[1]?.marker === "<think>" && !spans[0]?.text.trim();
    const close = spans.findIndex(({ marker }) => marker === "</think>");
    let answer = spans;
    // A reply that stops of its own accord, without any think tag, has answered at once.
    if (opens || (opened && (close >= 0 || !ending))) {
      const thought = spans.slice(opens ? 1 : 0, close < 0 ? undefined : close);
      reading.reasoning = spell(thought).slice(opens ? "<think>".length : 0);
      answer = close < 0 ? [] : spans.slice(close).map((span, i) => (i > 0 ? span : { ...span, marker: "" }));
      if (close < 0 && ending) reading.unparsed.push("<think>");
    }
    readAnswer(reading, spellThinkTags(answer), syntax, tools);
    return { ...reading, ...tidy?.(reading) };
  };

/** Past the reasoning, a think tag is only being quoted. */
function spellThinkTags(spans: Span[]): Span[] {
  const merged: Span[] = [];
  for (const span of spans) {
    const last = merged.at(-1);
    if (last && THINK_TAGS.includes(span.marker)) last.text += spell([span]);
    else merged.push({ ...span });
  }
  return merged;
}

function readAnswer(reading: Reading, spans: Span[], syntax: CallSyntax | undefined, tools: Tool[]): void {
  const { markers = [], section = [] } = syntax ?? {};
  let sectionStart: number | undefined;
  for (let i = 0; i < spans.length; i++) {
    const { marker } = spans[i] as Span;
    if (marker === markers[0]) {
      const start = i;
      while (i - start < markers.length - 1 && spans[i + 1]?.marker === markers[i + 1 - start]) i++;
      const closed = i - start === markers.length - 1;
      const inside = spans.slice(start, closed ? i : i + 1);
      const fields = inside.map(({ text }) => text);
      const call = closed ? syntax?.decode(fields, tools) : undefined;
      if (call) reading.calls.push(call);
      else reading.unparsed.push(spell(inside) + (closed ? markers.at(-1) : ""));
      if (!closed) continue;
    } else if (marker === section[0] && sectionStart === undefined) sectionStart = i;
    else if (marker === section[1] && sectionStart !== undefined && i > sectionStart + 1) sectionStart = undefined;
    else if (marker) reading.unparsed.push(marker);

    const { text } = spans[i] as Span;
    if (!marker || text.trim()) reading.content += text;
  }
  if (sectionStart !== undefined) reading.unparsed.push(section[0] as string);
}
