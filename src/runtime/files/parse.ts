import { readFile } from "node:fs/promises";
import { messageOf } from "../errors.js";
import { failure } from "./failure.js";

/**
 * Parses a text file, however an editor saved it, or returns undefined if there is none. `parse` throws to say what is
 * wrong with the text, and `remedy` tells the user what to do about a damaged file.
 */
export async function parseFile<T>(path: string, remedy: string, parse: (text: string) => T): Promise<T | undefined> {
  const bytes = await readFile(path).catch((cause: NodeJS.ErrnoException) => {
    if (cause.code === "ENOENT" || cause.code === "ENOTDIR") return undefined;
    throw failure(`${path} cannot be read (${cause.code}). Check that it is a file that you may read.`, { cause });
  });
  if (!bytes) return undefined;
  try {
    return parse(textOf(bytes));
  } catch (cause) {
    throw failure(`${path} is not usable: ${messageOf(cause)}. ${remedy}`, { cause });
  }
}

function textOf(bytes: Buffer): string {
  const text = decode(bytes);
  if (text.startsWith("version https://git-lfs")) throw new Error("it is a Git LFS pointer (run `git lfs pull`)");
  if (/^\s*<(!doctype html|html)/i.test(text)) throw new Error("it is an HTML page, saved in place of the file");
  // Python reads text files with universal newlines, so a template checked out on Windows renders the same.
  return text.replace(/\r\n?/g, "\n");
}

function decode(bytes: Buffer): string {
  const start = bytes.toString("hex", 0, 2);
  if (start === "1f8b" || start === "504b") throw new Error("it is compressed (unpack it)");
  const encoding = /^(fffe|..00)$/.test(start) ? "utf-16le" : /^(feff|00..)$/.test(start) ? "utf-16be" : "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {}
  throw new Error("it is cut short, or is neither UTF-8 nor UTF-16 text");
}
