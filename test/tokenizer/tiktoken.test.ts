import fc from "fast-check";
import { expect, test } from "vitest";
import { loadTokenizer, type Tokenizer } from "../../src/runtime/tokenizer/index.js";
import { runs } from "../support/effort.js";
import { directoryWith, failureOf, tiktokenModel } from "./files.js";

function load(tokens: readonly string[], model = tiktokenModel(tokens)): Promise<Tokenizer> {
  const first = 256 + tokens.length;
  const added_tokens_decoder = {
    [first]: { content: "[BOS]", special: true },
    [first + 2]: { content: "<think>", special: false },
  };
  const config = JSON.stringify({ added_tokens_decoder, bos_token: "[BOS]" });
  return loadTokenizer(directoryWith({ "tiktoken.model": model, "tokenizer_config.json": config }));
}

const pieces = (tokenizer: Tokenizer, text: string): string[] =>
  tokenizer.encode(text).map((id) => tokenizer.decode([id]));

/** tiktoken's rule, written the slow and obvious way. */
function merge(word: string, tokens: readonly string[]): string[] {
  if (tokens.includes(word)) return [word];
  const parts = [...word];
  for (;;) {
    const joined = parts.slice(1).map((part, i) => parts[i] + part);
    const best = tokens.find((token) => joined.includes(token));
    if (!best) return parts;
    parts.splice(joined.indexOf(best), 2, best);
  }
}

test("the leftmost pair that forms the lowest token is joined first", async () => {
  const word = (minLength: number, maxLength: number): fc.Arbitrary<string> =>
    fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength });
  const words = fc.array(word(1, 30), { minLength: 30, maxLength: 30 });
  const property = fc.asyncProperty(fc.uniqueArray(word(2, 4), { minLength: 8 }), words, async (tokens, texts) => {
    const tokenizer = await load(tokens);
    for (const text of texts) expect(pieces(tokenizer, text)).toEqual(merge(text, tokens));
  });
  await fc.assert(property, { seed: 1, numRuns: runs(20) });
});

test("text is split by Kimi's pattern", async () => {
  const expected = ["camel", "Case", "中文", "abc", " I'LL", " ", "123", "4", "!?\n", " ", " x"];
  const tokenizer = await load([...expected.filter((token) => token.length > 1), "lC", "中文abc", "1234", "  "]);
  expect(pieces(tokenizer, expected.join(""))).toEqual(expected);
});

test("markers are named by the config, the other reserved ids by number, and no BOS is added", async () => {
  const tokenizer = await load([]);
  const ids = tokenizer.encode("a[BOS]<|reserved_token_257|><think><|reserved_token_511|>");
  expect(ids).toEqual([97, 256, 257, 258, 511]);
  expect(tokenizer.decode(ids, { skipSpecialTokens: true })).toBe("a<think>");
  expect(tokenizer.addedTokens.size).toBe(256);
});

test("a run is cut after 25,000 code points, and a text after 400,000", async () => {
  const tokenizer = await load(["ab"]);
  const endsJoined = (text: string): boolean => tokenizer.encode(`${text}ab`).at(-1) === 256;
  const run = (length: number): string => `😀${"[BOS]".repeat(4999)}${"!".repeat(length - 24_996)}`;
  expect([run(24_998), run(24_999), `\x1c${run(24_999)}`, `${run(24_999)}\x1c`].map(endsJoined)).toEqual([
    true,
    false,
    false,
    true,
  ]);
  const lines = `${run(24_999)}\n`.repeat(15) + "!\n".repeat(12_499);
  expect([lines, `${lines}!`].map(endsJoined)).toEqual([true, false]);
});

test.each([
  ["cut at a line's end", tiktokenModel(["ab"]), /257 tokens where tokenizer_config\.json expects 258/],
  ["cut inside a line", tiktokenModel(["ab", "cd"]).slice(0, -5), /line 258/],
  ["missing a line", tiktokenModel(["ab", "cd"]).replace("YQ== 97\n", ""), /missing or repeated near 97/],
  ["listing a token twice", tiktokenModel(["ab", "ab"]), /twice/],
])("a file %s is refused", async (_, model, cause) => {
  expect((await failureOf(load(["ab", "cd"], model))).message).toMatch(cause);
});

test("the file is refused without the config that names its markers", async () => {
  const directory = directoryWith({ "tiktoken.model": tiktokenModel([]) });
  expect((await failureOf(loadTokenizer(directory))).message).toMatch(/needs a tokenizer_config\.json/);
});
