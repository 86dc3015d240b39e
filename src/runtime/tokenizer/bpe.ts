import { type BPE, Tokenizer as Library } from "@huggingface/tokenizers";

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

/** The library's record of one token of a word that is being merged. */
interface Link {
  token: string;
  next: Link;
  /** Below 1, and growing along the word, so that the leftmost of equal pairs merges first. */
  bias: number;
  score?: number;
  /** The token's id, noted here so that it is looked up once. */
  id?: number;
}

/** How early two neighbouring tokens merge, or undefined if they never do. */
export type RankOf = (left: Link, right: Link) => number | undefined;

/**
 * Tells the library's merge loop where to look a pair up. Left to itself it writes every pair as JSON to make a key,
 * which takes longer than the merging. `add_node` is private, which is one reason why the library's version is pinned.
 */
export function rankPairsBy(model: BPE, rankOf: RankOf): void {
  model.bpe_ranks.clear();
  Object.assign(model, {
    add_node(queue: { push(link: Link): void }, link: Link): void {
      const rank = rankOf(link, link.next);
      if (rank === undefined) return;
      link.score = rank + link.bias;
      queue.push(link);
    },
  });
}

/** Ranks pairs by their place in the model's list of merges. */
export function placeIn({ merges, tokens_to_ids: ids }: BPE): RankOf {
  // A hash table of left id, right id and rank, at most half full. Maps would wait for memory several times a look-up.
  const bits = 33 - Math.clz32(merges.length);
  const table = new Int32Array(3 << bits).fill(-1);
  const find = (left: number, right: number): number => {
    let at = 3 * (Math.imul(Math.imul(left, 0x85ebca6b) + right, 0x9e3779b1) >>> (32 - bits));
    while (table[at] !== -1 && (table[at] !== left || table[at + 1] !== right)) at = (at + 3) % table.length;
    return at;
  };
  for (const [rank, pair] of merges.entries()) {
    const [left, right] = [ids.get(pair[0]), ids.get(pair[1])];
    if (left === undefined || right === undefined) {
      throw new Error(`its merge ${JSON.stringify(pair)} names a token that model.vocab lacks`);
    }
    table.set([left, right, rank], find(left, right));
  }
  return (left, right) => {
    left.id ??= ids.get(left.token) ?? -1;
    right.id ??= ids.get(right.token) ?? -1;
    const rank = table[find(left.id, right.id) + 2];
    return rank === -1 ? undefined : rank;
  };
}
