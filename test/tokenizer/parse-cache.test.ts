import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { loadTokenizer } from "../../src/runtime/tokenizer/index.js";
import { directoryWith, tokenizerJson } from "./files.js";

afterEach(() => void vi.unstubAllEnvs().restoreAllMocks());

/** Only large files are cached. */
const large = (json) => json + " ".repeat(500_000);
const MERGING = large(tokenizerJson());
const NOT_MERGING = MERGING.replace('"a b"', "     ");

/** Each call uses a new directory, so nothing comes from memory. */
async function idsFrom(json) {
  const tokenizer = await loadTokenizer(directoryWith({ "tokenizer.json": json }));
  expect(tokenizer.decode([256, 257])).toBe("ab<end>");
  return tokenizer.encode("aab<end>");
}

function scratchCache() {
  const root = directoryWith();
  vi.stubEnv("XDG_CACHE_HOME", root);
  const folder = join(root, "tinkex", "tokenizers");
  return () => readdirSync(folder).map((name) => join(folder, name));
}

test("a second load does not parse the file, and an edited file is parsed again", async () => {
  const entries = scratchCache();
  const parse = vi.spyOn(JSON, "parse");
  expect([await idsFrom(MERGING), await idsFrom(MERGING)]).toEqual(Array(2).fill([97, 256, 257]));
  expect(parse.mock.calls.filter(([text]) => text === MERGING)).toHaveLength(1);
  expect(await idsFrom(NOT_MERGING)).toEqual([97, 97, 98, 257]);
  expect(entries()).toHaveLength(2);
});

test("a damaged entry, or that of another file, is ignored and replaced", async () => {
  const entries = scratchCache();
  await idsFrom(MERGING);
  const [path] = entries();
  await idsFrom(NOT_MERGING);
  const intact = readFileSync(path);
  // The last bytes are the ids of the only merge.
  const flipped = [0, 40, intact.length >> 1, intact.length - 4, intact.length - 8].map((at) =>
    intact.map((byte, i) => (i === at ? byte ^ 1 : byte)),
  );
  const other = readFileSync(entries().find((entry) => entry !== path));
  for (const damaged of [...flipped, intact.subarray(0, -1), "", other]) {
    writeFileSync(path, damaged);
    expect(await idsFrom(MERGING)).toEqual([97, 256, 257]);
    expect(readFileSync(path).length).toBe(intact.length);
    expect(readFileSync(path).equals(Buffer.from(damaged))).toBe(false);
  }
});

test("a cache that cannot be written does not stop a load", async () => {
  vi.stubEnv("XDG_CACHE_HOME", join(directoryWith({ file: "" }), "file"));
  expect(await idsFrom(MERGING)).toEqual([97, 256, 257]);
});
