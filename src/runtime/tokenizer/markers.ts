/** An added token: text that becomes one id wherever it appears, ahead of the ordinary vocabulary. */
export interface Marker {
  id: number;
  content: string;
  special: boolean;
  /** Looked for after normalisation, not before. */
  normalized?: boolean;
  /** Not recognised inside a word. */
  singleWord?: boolean;
  /** Swallows the whitespace on its left. */
  lstrip?: boolean;
  /** Swallows the whitespace on its right. */
  rstrip?: boolean;
}

/** Cuts a text into markers and the text between them. A marker for which `staysText` holds is passed over. */
export type Splitter = (text: string, staysText: (marker: Marker) => boolean) => Iterable<string | Marker>;

const SPACE = /\p{White_Space}/u;
const WORD = String.raw`[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]`;
const WORD_BEFORE = new RegExp(`${WORD}$`, "u");
const WORD_AFTER = new RegExp(`^${WORD}`, "u");

/** Finds markers as the Rust library does: the leftmost first, and of those the longest. */
export function splitterOf(markers: readonly Marker[], spell = (content: string): string => content): Splitter {
  const bySpelling = new Map(markers.map((marker) => [spell(marker.content), marker]));
  const spellings = [...bySpelling.keys()].filter(Boolean).sort((a, b) => b.length - a.length);
  const pattern = new RegExp(
    spellings.map((text) => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|") || "[]",
    "g",
  );
  return function* (text, staysText) {
    let done = 0;
    for (const { 0: spelling, index } of text.matchAll(pattern)) {
      const marker = bySpelling.get(spelling);
      let [start, end] = [index, index + spelling.length];
      if (!marker || end <= done || staysText(marker) || (marker.singleWord && insideWord(text, start, end))) continue;
      while (marker.lstrip && start > done && SPACE.test(text.charAt(start - 1))) start--;
      while (marker.rstrip && SPACE.test(text.charAt(end))) end++;
      if (start > done) yield text.slice(done, start);
      yield marker;
      done = end;
    }
    if (done < text.length) yield text.slice(done);
  };
}

const insideWord = (text: string, start: number, end: number): boolean =>
  WORD_BEFORE.test(text.slice(Math.max(0, start - 2), start)) || WORD_AFTER.test(text.slice(end, end + 2));
