import { Tokenizer as Library } from "@huggingface/tokenizers";

const isPrintable = (byte: number): boolean => (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);

function alphabet(): string[] {
  let spare = 0x100;
  return Array.from({ length: 256 }, (_, byte) => String.fromCharCode(isPrintable(byte) ? byte : spare++));
}

/** The character that stands for each byte in a byte-level vocabulary. */
export const BYTE_CHARACTERS: readonly string[] = alphabet();

/** How a byte-level vocabulary spells some bytes. */
export function spellBytes(bytes: Uint8Array): string {
  let spelling = "";
  for (const byte of bytes) spelling += BYTE_CHARACTERS[byte];
  return spelling;
}

/** The stages of a byte-level BPE with no merges and no normalisation. `tokens` is in the order of the ids. */
export function byteLevelStages(tokens: readonly string[], splitPattern: string): Library {
  const split = { type: "Split", pattern: { Regex: splitPattern }, behavior: "Isolated", invert: false };
  const bytes = { type: "ByteLevel", use_regex: false };
  const vocab = Object.fromEntries(tokens.map((token, id) => [token, id]));
  return new Library(
    {
      added_tokens: [],
      normalizer: null,
      pre_tokenizer: { type: "Sequence", pretokenizers: [split, bytes] },
      model: { type: "BPE", vocab, merges: [], ignore_merges: true },
      post_processor: null,
      decoder: bytes,
    },
    {},
  );
}
