import { BPE, ByteLevelPreTokenizer, type Tokenizer as Library, SequencePreTokenizer } from "@huggingface/tokenizers";
import { spellBytes } from "./byte-level.js";

/** Appends the ids of normalised text that holds no marker. `section` counts the texts and markers before it. */
export type TextEncoder = (ids: number[], text: string, section: number) => void;

/** In bytes. A `TextEncoder` throws a `RangeError` for a longer word. */
export const LONGEST_WORD = 1_000_000;

/** What the cache may hold, in pieces and in the bytes of all of them. */
const LIMITS = { pieces: 200_000, bytes: 2_000_000 };

/**
 * Has the library split a text and merge each piece. Text is mostly the same few thousand words, so the ids of a piece
 * are remembered, provided that the splitting ends by spelling each piece in bytes and does nothing else to it.
 */
export function textEncoderOf(stages: Library, idOf: (token: string) => number, limits = LIMITS): TextEncoder {
  const { pre_tokenizer: preTokenizer, model } = stages;
  const splitters = preTokenizer instanceof SequencePreTokenizer ? [...preTokenizer.tokenizers] : [];
  const last = splitters.pop();
  if (!(model instanceof BPE && last instanceof ByteLevelPreTokenizer) || last.use_regex || last.add_prefix_space) {
    return (ids, text, section) => {
      for (const word of preTokenizer?.pre_tokenize(text, { section_index: section }) ?? [text]) {
        for (const token of model?.([withinLimit(word)]) ?? []) ids.push(idOf(token));
      }
    };
  }

  // The library's own cache would see only the words that have just missed this one.
  model.max_length_to_cache = 0;
  const cache = new Map<string, number[]>();
  let heldBytes = 0;

  const learn = (piece: string): number[] => {
    const bytes = withinLimit(Buffer.from(piece));
    const ids = model([spellBytes(bytes)]).map(idOf);
    // Common words are back at once, so starting afresh costs less than tracking their use would.
    if (cache.size >= limits.pieces || heldBytes + bytes.length > limits.bytes) {
      cache.clear();
      heldBytes = 0;
    }
    heldBytes += bytes.length;
    // The key is a copy, because a slice would keep alive the whole text that it was cut from.
    cache.set(bytes.toString(), ids);
    return ids;
  };

  return (ids, text, section) => {
    let pieces = [text];
    for (const splitter of splitters) {
      const split = (piece: string): string[] =>
        splitter?.pre_tokenize_text(piece, { section_index: section }) ?? [piece];
      // Flattening takes about as long as splitting, and most tokenizers split only once.
      pieces = pieces.length === 1 ? split(pieces[0] as string) : pieces.flatMap(split);
    }
    for (const piece of pieces) for (const id of cache.get(piece) ?? learn(piece)) ids.push(id);
  };
}

function withinLimit<T extends { length: number }>(word: T): T {
  if (word.length > LONGEST_WORD) throw new RangeError();
  return word;
}
