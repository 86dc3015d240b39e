// Keeps parsed vocabularies on disk, because parsing a large tokenizer.json takes most of the time of a load.

import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { deserialize, serialize } from "node:v8";
import { VERSION } from "../core/config.js";
import { cachePath, writeAtomically } from "../core/files.js";

/** Increase this when the parsed form changes. */
const FORMAT = 1;
/** A shorter file parses in a few milliseconds. */
const MIN_LENGTH = 500_000;
const CHECKSUM_BYTES = 32;

/**
 * Returns `parse(text)`, from the cache if possible. An entry is named by a hash of the text, so an edited file never
 * finds an old entry. Its checksum covers that name too, so a damaged or misplaced entry is ignored and replaced.
 */
export function parseCached<T>(file: string, text: string, parse: (text: string) => T): T {
  if (text.length < MIN_LENGTH) return parse(text);
  const key = createHash("sha256").update(`${FORMAT} ${VERSION} ${file}\n`).update(text, "utf16le").digest("hex");
  const checksum = (payload: Buffer): Buffer => createHash("sha256").update(key).update(payload).digest();
  try {
    const entry = readFileSync(pathOf(key));
    const payload = entry.subarray(CHECKSUM_BYTES);
    if (checksum(payload).equals(entry.subarray(0, CHECKSUM_BYTES))) return deserialize(payload);
  } catch {
    // The entry is missing, unreadable, or from a runtime that serializes differently. The text is parsed instead.
  }
  const parsed = parse(text);
  try {
    const [path, payload] = [pathOf(key), serialize(parsed)];
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeAtomically(path, Buffer.concat([checksum(payload), payload]), `${path}.${randomUUID()}.tmp`);
  } catch {
    // A full or read-only disk only makes the next load slower.
  }
  return parsed;
}

const pathOf = (key: string): string => cachePath("tokenizers", key);
