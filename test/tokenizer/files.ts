import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { TinkerError } from "../../src/runtime/core/errors.js";
import { BYTE_CHARACTERS } from "../../src/runtime/tokenizer/bpe.js";

/** File contents by name. */
export type Files = Record<string, string | Buffer>;

/** A directory with these files, removed after the test. */
export function directoryWith(files: Files = {}): string {
  const directory = mkdtempSync(join(tmpdir(), "tinkex-tokenizer-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), contents);
  }
  return directory;
}

/** A small `tokenizer.json`: the bytes, `ab` as 256 and the special marker `<end>` as 257. */
export function tokenizerJson(overrides: Record<string, unknown> = {}): string {
  const vocab = Object.fromEntries([...BYTE_CHARACTERS, "ab"].map((token, id) => [token, id]));
  const bytes = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: false };
  const json = {
    added_tokens: [{ id: 257, content: "<end>", special: true }],
    normalizer: null,
    pre_tokenizer: bytes,
    post_processor: null,
    decoder: bytes,
    model: { type: "BPE", vocab, merges: ["a b"] },
  };
  return JSON.stringify({ ...json, ...overrides }, null, 1);
}

/** A `tiktoken.model` of the bytes followed by these tokens. */
export function tiktokenModel(tokens: readonly string[]): string {
  const all = [...BYTE_CHARACTERS.map((_, byte) => Buffer.of(byte)), ...tokens.map((token) => Buffer.from(token))];
  return all.map((token, rank) => `${token.toString("base64")} ${rank}\n`).join("");
}

/** The `tokenizer` error with which a load fails. */
export async function failureOf(load: Promise<unknown>): Promise<TinkerError> {
  const outcome = await load.catch((error: unknown) => error);
  if (outcome instanceof TinkerError && outcome.code === "tokenizer") return outcome;
  throw new Error(`Expected a tokenizer error, got ${String(outcome)}`);
}
