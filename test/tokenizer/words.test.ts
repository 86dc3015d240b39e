import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { BPE, Tokenizer as Library } from "@huggingface/tokenizers";
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { loadTokenizer } from "../../src/runtime/tokenizer/index.js";
import { parseTokenizerJson } from "../../src/runtime/tokenizer/vocabulary.js";
import { textEncoderOf } from "../../src/runtime/tokenizer/words.js";
import { slowTest } from "../support/effort.js";
import { vocabularies } from "../support/vocabularies.js";
import { directoryWith, tiktokenModel, tokenizerJson } from "./files.js";

afterEach(() => void vi.restoreAllMocks());

const BYTES = { type: "ByteLevel", add_prefix_space: false, use_regex: false };
const split = (Regex) => ({ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false });
const sequence = (...pretokenizers) => ({ pre_tokenizer: { type: "Sequence", pretokenizers } });
const WORDS = sequence(split(" "), BYTES);
const load = (overrides) => loadTokenizer(directoryWith({ "tokenizer.json": tokenizerJson(overrides) }));

const SAMPLES = "the The THE 's 'LL ab aab tokenizing 1 2345 e\u0301 привет 日本語です 的 😀 \ufeff => (); \n \r\n \t";
const fragment = fc.oneof(
  { weight: 4, arbitrary: fc.constantFrom(" ", "  ", ...SAMPLES.split(" ")) },
  fc.string({ unit: fc.constantFrom(..."aeinrst"), maxLength: 30 }),
  fc.string({ unit: "grapheme-ascii" }),
  fc.string({ unit: "binary", maxLength: 3 }),
  fc.tuple(fc.constantFrom(..."a =-\n的"), fc.nat(300)).map(([unit, count]) => unit.repeat(count)),
);

/** Holds a tokenizer to the library's untouched encoder, on a first sight of each text and on a second. */
function expectSameIds(tokenizer, json, numRuns, extra = []) {
  const library = new Library(JSON.parse(json), {});
  const parts = fc.array(fc.oneof({ weight: 20, arbitrary: fragment }, fc.constantFrom("", ...extra)), {
    maxLength: 12,
  });
  const property = fc.property(parts, (parts) => {
    const text = parts.join("");
    const { ids } = library.encode(text);
    expect([tokenizer.encode(text), tokenizer.encode(text)]).toEqual([ids, ids]);
  });
  fc.assert(property, { seed: 7, numRuns });
}

slowTest.each([...vocabularies])("%s gives the ids of the library's plain path", async (_, directory) => {
  const tokenizer = await loadTokenizer(directory);
  const markers = [...tokenizer.addedTokens.keys()].slice(0, 3);
  expectSameIds(tokenizer, readFileSync(join(directory, "tokenizer.json"), "utf8"), 500, markers);
});

test.each([
  ["several splits", sequence(split("\\d"), { type: "Punctuation" }, split("a+"), BYTES)],
  ["a split that leaves gaps", sequence(split("a|b a"), BYTES)],
  ["a split that matches the empty text", sequence(split("[a-z]*"), BYTES)],
  ["a split that removes its matches", sequence({ ...split("a|[^a]+"), behavior: "Removed" }, BYTES)],
  ["no split", sequence(BYTES)],
  ["a last stage that adds a space", sequence(split("\\d"), { ...BYTES, add_prefix_space: true })],
  ["a last stage that splits", { ...sequence(split("\\d"), { ...BYTES, use_regex: true }), ...merging("a", "Ġ") }],
  ["a split after the bytes", sequence(BYTES, split("b"))],
])("so does a tokenizer with %s", async (_, overrides) => {
  expectSameIds(await load(overrides), tokenizerJson(overrides), 100, ["<end>", "a "]);
});

function merging(left, right) {
  const { model } = JSON.parse(tokenizerJson());
  return { model: { ...model, vocab: { ...model.vocab, [left + right]: 300 }, merges: [[left, right]] } };
}

describe("the cache", () => {
  test("merges a word once, and is not changed through a result", async () => {
    const tokenizer = await load(WORDS);
    const merge = vi.spyOn(BPE.prototype, "encode");
    tokenizer.encode("ab").fill(0);
    expect(tokenizer.encode("ab ab ab")).toEqual([256, 32, 256, 32, 256]);
    expect(merge.mock.calls.flat(2)).toEqual(["ab", "Ġ"]);
  });

  test.each([
    { words: 2, cells: 100 },
    { words: 100, cells: 13 },
  ])("is cleared at %j", (limits) => {
    const stages = new Library(JSON.parse(tokenizerJson(WORDS)), {});
    const append = textEncoderOf(stages, (token) => stages.token_to_id(token), limits);
    const merge = vi.spyOn(BPE.prototype, "encode");
    for (const word of ["aa", "bb", "aa", "cc", "aa", "cc"]) append([], word, 0);
    expect(merge.mock.calls.flat(2)).toEqual(["aa", "bb", "cc", "aa"]);
  });

  slowTest("does not keep alive the texts that its words came from", async () => {
    const tokenizer = await load(WORDS);
    setFlagsFromString("--expose-gc");
    const heapUsed = () => runInNewContext("gc()") ?? process.memoryUsage().heapUsed;
    const filler = ` ${"x".repeat(999)}`.repeat(200);
    const before = heapUsed();
    for (let i = 0; i < 30; i++) tokenizer.encode(`a-word-long-enough-to-be-a-slice-${i}${filler}`);
    expect(heapUsed() - before).toBeLessThan(3e6);
  });

  test("refuses a word past the limit", async () => {
    const tokenizer = await load(WORDS);
    expect(() => tokenizer.encode("的".repeat(333_334))).toThrow(/limit is 1,000,000/);
  });
});

test("merging a word looks up fewer than three pairs for each byte", () => {
  const { stages } = parseTokenizerJson(tokenizerJson(merging("a", "a")), { markers: [] });
  const lookUps = vi.spyOn(stages.model, "add_node");
  expect(stages.model(["a".repeat(2000)])).toEqual(Array(1000).fill("aa"));
  expect(lookUps.mock.calls.length).toBeLessThan(3 * 2000);
});

describe("if the library renames its private add_node", () => {
  /** Makes the library's merge loop ignore a replacement of `add_node`, and returns a spy on its own version. */
  function rename() {
    const { bpe } = BPE.prototype;
    const own = vi.spyOn(BPE.prototype, "add_node");
    vi.spyOn(BPE.prototype, "bpe").mockImplementation(function (word) {
      return bpe.call(Object.create(this, { add_node: { value: own } }), word);
    });
    return own;
  }

  test("a tokenizer.json gives the same ids", async () => {
    const untouched = vi.spyOn(BPE.prototype, "add_node");
    expect((await load(WORDS)).encode("aab ab")).toEqual([97, 256, 32, 256]);
    expect(untouched).not.toHaveBeenCalled();
    rename();
    expect((await load(WORDS)).encode("aab ab")).toEqual([97, 256, 32, 256]);
  });

  test("a tiktoken.model gives the same ids", async () => {
    const tokens = ["ba", "aa", "ab", "aaa", "bab", "aba", "bb", "abab", "baa", "aabb"];
    const config = JSON.stringify({ added_tokens_decoder: { [256 + tokens.length]: { content: "[BOS]" } } });
    const files = { "tiktoken.model": tiktokenModel(tokens), "tokenizer_config.json": config };
    const words = fc.sample(fc.string({ unit: fc.constantFrom("a", "b"), maxLength: 14 }), { seed: 7, numRuns: 500 });
    const encodeAll = async () => (await loadTokenizer(directoryWith(files))).encode(words.join(" "));
    const expected = await encodeAll();
    const own = rename();
    expect(await encodeAll()).toEqual(expected);
    expect(own.mock.calls.length).toBeGreaterThan(500);
  });
});

test("a merge of a token that is not in the vocabulary is named", async () => {
  await expect(load(merging("a", "zz"))).rejects.toThrow(/tokenizer.json is not usable: its merge \["a","zz"\]/);
});
