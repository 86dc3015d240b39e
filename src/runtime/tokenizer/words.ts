// Splits text into words and has the library merge each distinct word once.
import {
  BPE,
  ByteLevelPreTokenizer,
  type Tokenizer as Library,
  SequencePreTokenizer,
  SplitPreTokenizer,
} from "@huggingface/tokenizers";
import { spellBytes } from "./bpe.js";

/** Appends the ids of normalised text that holds no marker. `section` counts the texts and markers before it. */
type TextEncoder = (ids: number[], text: string, section: number) => void;

/** In bytes. A `TextEncoder` throws a `RangeError` for a longer word. */
export const LONGEST_WORD = 1_000_000;

/** What the cache may hold: words, and 32-bit cells for their characters and ids. */
const LIMITS = { words: 200_000, cells: 4_000_000 };

/** The cache is used if the pre-tokenizer's last step spells each word in bytes and does nothing else to it. */
export function textEncoderOf(stages: Library, idOf: (token: string) => number, limits = LIMITS): TextEncoder {
  const { pre_tokenizer: preTokenizer, model } = stages;
  const splitters = preTokenizer instanceof SequencePreTokenizer ? [...preTokenizer.tokenizers] : [];
  const last = splitters.pop();
  if (
    !(model instanceof BPE && last instanceof ByteLevelPreTokenizer) ||
    last.use_regex !== false ||
    last.add_prefix_space
  ) {
    return (ids, text, section) => {
      for (const word of preTokenizer?.pre_tokenize(text, { section_index: section }) ?? [text]) {
        for (const token of model?.([withinLimit(word)]) ?? []) ids.push(idOf(token));
      }
    };
  }

  // The library's own cache would see only the words that have just missed ours.
  model.max_length_to_cache = 0;
  const cache = new WordCache((word) => model([spellBytes(withinLimit(Buffer.from(word)))]).map(idOf), limits);
  const final = splitters.at(-1);
  const pattern = final instanceof SplitPreTokenizer && final.config?.behavior === "Isolated" ? final.pattern : null;
  const sticky = pattern?.global ? new RegExp(pattern, pattern.flags.replace("g", "y")) : undefined;

  /** Finds words without creating a string for each. Returns false, with `ids` unchanged, if the matches leave a gap. */
  function appendMatches(ids: number[], text: string, word: RegExp): boolean {
    const before = ids.length;
    word.lastIndex = 0;
    for (let start = 0; start < text.length; start = word.lastIndex) {
      if (!word.test(text) || word.lastIndex === start) {
        ids.length = before;
        return false;
      }
      cache.append(ids, text, start, word.lastIndex);
    }
    return true;
  }

  function append(ids: number[], text: string, section: number, depth = 0): void {
    if (depth === splitters.length) cache.append(ids, text, 0, text.length);
    else if (!(sticky && depth === splitters.length - 1 && appendMatches(ids, text, sticky))) {
      const parts = splitters[depth]?.pre_tokenize_text(text, { section_index: section }) ?? [text];
      for (const part of parts) append(ids, part, section, depth + 1);
    }
  }
  return append;
}

function withinLimit<T extends { length: number }>(word: T): T {
  if (word.length > LONGEST_WORD) throw new RangeError();
  return word;
}

/** A hash table from a range of a text to its ids. A Map is slower, because each look-up needs a new string. */
class WordCache {
  /** Where each entry starts in `#cells`, or 0. It is at most half full. */
  readonly #slots: Int32Array;
  /** Each entry is the word's length, its number of ids, its UTF-16 code units, and its ids. */
  readonly #cells: Int32Array;
  /** Random, so that no fixed text makes its words collide. */
  readonly #seed = (Math.random() * 2 ** 32) | 0;
  #words = 0;
  #used = 1;

  constructor(
    private readonly merge: (word: string) => number[],
    private readonly limits: typeof LIMITS,
  ) {
    this.#slots = new Int32Array(2 ** (33 - Math.clz32(limits.words)));
    this.#cells = new Int32Array(limits.cells);
  }

  append(ids: number[], text: string, start: number, end: number): void {
    const cells = this.#cells;
    const entry = this.#slots[this.#slotOf(text, start, end)] as number;
    if (entry === 0) {
      for (const id of this.#add(text.slice(start, end))) ids.push(id);
      return;
    }
    const first = entry + 2 + end - start;
    for (let at = first, stop = first + (cells[entry + 1] as number); at < stop; at++) ids.push(cells[at] as number);
  }

  /** The slot that holds the word, or the empty one where it belongs. */
  #slotOf(text: string, start: number, end: number): number {
    const slots = this.#slots;
    const cells = this.#cells;
    const length = end - start;
    let hash = this.#seed;
    for (let at = start; at < end; at++) {
      hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    for (; ; hash++) {
      const slot = hash & (slots.length - 1);
      const entry = slots[slot] as number;
      if (entry === 0) return slot;
      if (cells[entry] !== length) continue;
      let same = 0;
      while (same < length && cells[entry + 2 + same] === text.charCodeAt(start + same)) same++;
      if (same === length) return slot;
    }
  }

  #add(word: string): number[] {
    const ids = this.merge(word);
    const cells = this.#cells;
    const size = 2 + word.length + ids.length;
    if (size >= cells.length) return ids;
    // Common words return quickly, so clearing the cache costs less than tracking their use.
    if (this.#words === this.limits.words || this.#used + size > cells.length) {
      this.#slots.fill(0);
      this.#words = 0;
      this.#used = 1;
    }
    const entry = this.#used;
    this.#slots[this.#slotOf(word, 0, word.length)] = entry;
    cells[entry] = word.length;
    cells[entry + 1] = ids.length;
    for (let at = 0; at < word.length; at++) cells[entry + 2 + at] = word.charCodeAt(at);
    cells.set(ids, entry + 2 + word.length);
    this.#words++;
    this.#used += size;
    return ids;
  }
}
