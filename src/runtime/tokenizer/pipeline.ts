import {
  BPE,
  ByteLevelDecoder,
  ByteLevelPreTokenizer,
  type Tokenizer as Library,
  SequencePreTokenizer,
} from "@huggingface/tokenizers";
import type { Numbers, Schema } from "../../generated/client.js";
import { invalid } from "../core/errors.js";
import { assertValid, FLAG } from "../core/validation.js";
import { spellBytes } from "./bpe.js";
import { type Marker, normalize, splitterOf } from "./text.js";
import type { DecodeOptions, EncodeOptions, Tokenizer } from "./types.js";

/** What a vocabulary file holds. */
export interface Vocabulary {
  /** The library's normaliser, pre-tokenizer, model, post-processor and decoder, without the markers. */
  stages: Library;
  markers: readonly Marker[];
  /** Cuts a text into parts that are encoded separately. */
  cut?: (text: string) => Iterable<string>;
}

const LONGEST_TEXT = 10_000_000;

const IDS: Schema = { type: ["array"], items: { type: ["integer"] } };
const DECODE_OPTIONS: Schema = { type: ["object"], properties: { skipSpecialTokens: FLAG } };
const ENCODE_OPTIONS: Schema = {
  type: ["object"],
  properties: {
    addSpecialTokens: FLAG,
    splitSpecialTokens: FLAG,
    splitAddedTokens: { type: ["boolean", "array"], items: { type: ["string"] } },
  },
};

/** Drives the library's stages itself, because the library's own `encode` cannot keep a marker as text. */
export function createTokenizer(
  vocabulary: Vocabulary,
  { chatTemplate, specialTokens }: Pick<Tokenizer, "chatTemplate" | "specialTokens">,
): Tokenizer {
  return Object.freeze({
    encode: encoderOf(vocabulary),
    decode: decoderOf(vocabulary),
    addedTokens: new Map(vocabulary.markers.map(({ content, id, special }) => [content, { id, special }])),
    chatTemplate,
    specialTokens: Object.freeze(specialTokens),
  });
}

function encoderOf({ stages, markers, cut = (text) => [text] }: Vocabulary): Tokenizer["encode"] {
  const { normalizer, model } = stages;
  const splitRaw = splitterOf(markers.filter((marker) => !marker.normalized));
  const splitNormalized = splitterOf(
    markers.filter((marker) => marker.normalized),
    (content) => normalize(normalizer, content),
  );
  const idOf = (token: string): number => stages.token_to_id(token) ?? model?.unk_token_id ?? unknown(token);
  const frame = (stages.post_processor?.post_process([""]).tokens ?? [""]).map((token) =>
    token ? (markers.find(({ content }) => content === token)?.id ?? idOf(token)) : undefined,
  );
  const appendText = textEncoderOf(stages, idOf);

  function append(ids: number[], text: string, staysText: (marker: Marker) => boolean): void {
    let section = 0;
    for (const raw of splitRaw(text, staysText)) {
      for (const part of typeof raw === "string" ? splitNormalized(normalize(normalizer, raw), staysText) : [raw]) {
        if (typeof part !== "string") ids.push(part.id);
        else appendText(ids, part, section);
        section++;
      }
    }
  }

  return (text: string, options: EncodeOptions = {}): number[] => {
    assertValid({ type: ["string"] }, text, "text");
    assertValid(ENCODE_OPTIONS, options, "options");
    if (text.length > LONGEST_TEXT) throw tooLong(`The text has ${text.length} characters`, LONGEST_TEXT);
    const { addSpecialTokens = true, splitSpecialTokens = false, splitAddedTokens: split = false } = options;
    const staysText = ({ special, content }: Marker): boolean =>
      (splitSpecialTokens && special) || (typeof split === "boolean" ? split : split.includes(content));
    const ids: number[] = [];
    try {
      for (const id of addSpecialTokens ? frame : [undefined]) {
        if (id !== undefined) ids.push(id);
        else for (const part of cut(text.replace(/\p{Cs}/gu, "\ufffd"))) append(ids, part, staysText);
      }
    } catch (error) {
      // On a word of several million characters the split pattern overflows the stack before the word can be measured.
      throw error instanceof RangeError
        ? tooLong("One unbroken word in the text has too many bytes", LONGEST_WORD)
        : error;
    }
    return ids;
  };
}

function unknown(token: string): never {
  throw invalid(`The vocabulary has no id for ${JSON.stringify(token)}.`);
}

const tooLong = (problem: string, limit: number): Error =>
  invalid(`${problem}; the limit is ${limit.toLocaleString("en-US")}.`, { hint: "Encode it in parts.", param: "text" });

function decoderOf({ stages, markers }: Vocabulary): Tokenizer["decode"] {
  const { decoder } = stages;
  const spell = (content: string): string =>
    decoder instanceof ByteLevelDecoder ? spellBytes(Buffer.from(content)) : content;
  const byId = new Map(markers.map(({ id, content, special }) => [id, { token: spell(content), special }]));
  return (ids: Numbers, options: DecodeOptions = {}): string => {
    assertValid(IDS, ids, "ids");
    assertValid(DECODE_OPTIONS, options, "options");
    const tokens: string[] = [];
    for (const id of ids) {
      const marker = byId.get(Number(id));
      const token = marker?.token ?? stages.id_to_token(Number(id));
      if (token !== undefined && !(marker?.special && options.skipSpecialTokens)) tokens.push(token);
    }
    return decoder ? decoder.decode(tokens) : tokens.join(" ");
  };
}

/** Appends the ids of normalised text that holds no marker. `section` counts the texts and markers before it. */
type TextEncoder = (ids: number[], text: string, section: number) => void;

/** In bytes. A `TextEncoder` throws a `RangeError` for a longer word. */
const LONGEST_WORD = 1_000_000;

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
    // Common words return quickly, so clearing the cache costs less than tracking their use.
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
