import type { Tokenizer } from "../runtime/tokenizer/index.js";
import { escapePattern, type Markup } from "./markup.js";

/** A marker token and the text up to the next one. The first span of a reply has the marker `""`. */
export interface Span {
  marker: string;
  text: string;
}

/** A tokenizer that keeps markers, the tokens that give a conversation its structure, apart from text. */
export interface Vocabulary {
  /** The id of each marker. */
  markers: ReadonlyMap<string, number>;
  /** Text and markers in turn, beginning and ending with text. */
  split(trusted: string): string[];
  /** `seen` remembers encoded text, for a caller that is going to repeat itself. */
  encode(markup: Markup, seen?: Map<string, number[]>): number[];
  scan(tokens: readonly number[]): Span[];
}

/** Markers are the `named` tokens, the special ones, and those such as DeepSeek's `<｜User｜>` that only look it. */
export function createVocabulary(tokenizer: Tokenizer, named: readonly string[]): Vocabulary {
  const added = [...tokenizer.addedTokens].filter(
    ([name, { special }]) => special || named.includes(name) || /^<[|｜].+[|｜]>$/.test(name),
  );
  const markers = new Map(added.map(([name, { id }]) => [name, id]));
  const names = new Map(added.map(([name, { id }]) => [id, name]));
  const longestFirst = [...markers.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(`(${longestFirst.map(escapePattern).join("|") || "(?!)"})`);
  const splitAddedTokens = added.filter(([, { special }]) => !special).map(([name]) => name);
  const asText = { addSpecialTokens: false, splitSpecialTokens: true, splitAddedTokens };

  return {
    markers,
    split: (trusted) => trusted.split(pattern),
    encode(markup, seen) {
      // Text between two markers is encoded in one piece, whoever wrote it, because tokens span the seams.
      const tokens: number[] = [];
      let text = "";
      const flush = (): void => {
        if (!text) return;
        const ids = seen?.get(text) ?? tokenizer.encode(text, asText);
        seen?.set(text, ids);
        for (const id of ids) tokens.push(id);
        text = "";
      };
      const visit = (part: Markup): void => {
        if (typeof part === "string") text += part;
        else if (!("trusted" in part)) part.forEach(visit);
        else {
          for (const [i, piece] of part.trusted.split(pattern).entries()) {
            if (i % 2 === 0) text += piece;
            else {
              flush();
              tokens.push(markers.get(piece) as number);
            }
          }
        }
      };
      visit(markup);
      flush();
      return tokens;
    },
    scan(tokens) {
      const runs = [{ marker: "", ids: [] as number[] }];
      for (const id of tokens) {
        const marker = names.get(id);
        if (marker) runs.push({ marker, ids: [] });
        else runs.at(-1)?.ids.push(id);
      }
      return runs.map(({ marker, ids }) => ({ marker, text: tokenizer.decode(ids) }));
    },
  };
}

/** Spans as the text that they stand for. */
export const spell = (spans: readonly Span[]): string => spans.map(({ marker, text }) => marker + text).join("");
