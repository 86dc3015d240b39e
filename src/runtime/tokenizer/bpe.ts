// Builds the stages of @huggingface/tokenizers for a BPE vocabulary. The merging itself is always the library's.
import { type BPE, Tokenizer as Library } from "@huggingface/tokenizers";

/** A parsed BPE vocabulary, in a form that is quick to store and to load. */
export interface BpeData {
  /** `tokenizer.json` without `model.vocab` and `model.merges`. */
  json: Record<string, unknown> & { model: object };
  tokens: readonly string[];
  /** The id of each token. */
  ids: readonly number[];
  /** The left and right id of each merge, in order. Without it, a pair ranks by the id of the token that it forms. */
  merges?: Int32Array;
}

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

/** A byte-level BPE as tiktoken defines it, with no merge list and no normalisation. `tokens` is in the order of the ids. */
export function byteLevelData(tokens: readonly string[], splitPattern: string): BpeData {
  const split = { type: "Split", pattern: { Regex: splitPattern }, behavior: "Isolated", invert: false };
  const bytes = { type: "ByteLevel", use_regex: false };
  const pre_tokenizer = { type: "Sequence", pretokenizers: [split, bytes] };
  const model = { type: "BPE", ignore_merges: true };
  const json = { normalizer: null, pre_tokenizer, model, post_processor: null, decoder: bytes };
  return { json, tokens, ids: tokens.map((_, id) => id) };
}

/** The library would put added tokens in the ordinary vocabulary, where they could not be encoded as text. */
export const libraryOf = (json: object): Library => new Library({ ...json, added_tokens: [] }, {});

/** Uses the library's internals if they work as expected, and otherwise only its public API. */
export const stagesOf = (data: BpeData): Library => (internalsWork() ? patchedStages(data) : publicStages(data));

function publicStages({ json, tokens, ids, merges }: BpeData): Library {
  const vocab = Object.fromEntries(tokens.map((token, i) => [token, ids[i]]));
  const byId = new Map(tokens.map((token, i) => [ids[i], token]));
  // Merging reaches a token through only one of its splits, so it does not matter how the splits rank among themselves.
  const splitsOf = (token: string): string[][] =>
    Array.from(token, (_, at) => [token.slice(0, at), token.slice(at)]).filter((pair) =>
      pair.every((part) => Object.hasOwn(vocab, part)),
    );
  const pairs = merges
    ? Array.from({ length: merges.length / 2 }, (_, i) => [byId.get(merges[2 * i]), byId.get(merges[2 * i + 1])])
    : tokens.flatMap(splitsOf);
  return libraryOf({ ...json, model: { ...json.model, vocab, merges: pairs } });
}

/** The library's record of one token of a word that is being merged. */
interface MergeNode {
  token: string;
  next: MergeNode;
  /** Below 1, and growing along the word, so that the leftmost of equal pairs merges first. */
  bias: number;
  score?: number;
  /** Our own addition, so that the token's id is looked up once. */
  id?: number;
}

/**
 * Fills an empty model's tables directly, and replaces its private `add_node`, which looks up the rank of a pair. The
 * library writes every pair as JSON to make a key, both at load and while merging. docs/tokenization.md has the gain.
 */
function patchedStages({ json, tokens, ids, merges }: BpeData): Library {
  const stages = libraryOf({ ...json, model: { ...json.model, vocab: {}, merges: [] } });
  const model = stages.model as BPE;
  const { tokens_to_ids: idOf, vocab } = model;
  tokens.forEach((token, i) => {
    idOf.set(token, ids[i] as number);
    vocab[ids[i] as number] = token;
  });
  const table = merges && pairTable(merges);
  Object.assign(model, {
    unk_token_id: idOf.get(model.unk_token as string),
    add_node(queue: { push(node: MergeNode): void }, node: MergeNode): void {
      const { next } = node;
      if (table) {
        node.id ??= idOf.get(node.token) ?? -1;
        next.id ??= idOf.get(next.token) ?? -1;
      }
      const rank = table ? table(node.id as number, next.id as number) : (idOf.get(node.token + next.token) ?? -1);
      if (rank < 0) return;
      node.score = rank + node.bias;
      queue.push(node);
    },
  });
  return stages;
}

/** Returns the function that gives the rank of a pair of ids, or -1. A typed array has fewer cache misses than Maps. */
function pairTable(merges: Int32Array): (left: number, right: number) => number {
  // An open-addressing hash table of left id, right id and rank, at most half full.
  const bits = 33 - Math.clz32(merges.length / 2);
  const table = new Int32Array(3 << bits).fill(-1);
  const find = (left: number, right: number): number => {
    let at = 3 * (Math.imul(Math.imul(left, 0x85ebca6b) + right, 0x9e3779b1) >>> (32 - bits));
    while (table[at] !== -1 && (table[at] !== left || table[at + 1] !== right)) at = (at + 3) % table.length;
    return at;
  };
  for (let i = 0; i < merges.length; i += 2) {
    const at = find(merges[i] as number, merges[i + 1] as number);
    table[at] = merges[i] as number;
    table[at + 1] = merges[i + 1] as number;
    table[at + 2] = i / 2;
  }
  return (left, right) => table[find(left, right) + 2] as number;
}

/** Runs the patched model on words whose ids depend on the order of ranks, on ties, and on merging a merged token. */
function internalsWork(): boolean {
  const data = byteLevelData(["a", "b", "c", "bc", "ab", "aa", "bcc"], ".+");
  try {
    const stages = patchedStages({ ...data, merges: Int32Array.of(1, 2, 0, 1, 0, 0, 3, 2) });
    const ids = stages.model?.(["abc", "aaaaa", "cabcc", "cab"]).map((token) => stages.token_to_id(token));
    return ids?.join(" ") === "0 3 5 5 0 2 0 6 2 4" && stages.id_to_token(6) === "bcc";
  } catch {
    // Any exception means that the internals have changed. The public API gives the same ids, more slowly.
    return false;
  }
}
