import { readFile } from "node:fs/promises";
import { isError, messageOf, TinkerError, type TinkerErrorCode } from "./errors.js";

/** UTF-16 is recognized by its byte order mark, or by a zero byte next to the first ASCII character. */
export function encodingOf(bytes: Buffer): "utf-8" | "utf-16le" | "utf-16be" {
  const start = bytes.toString("latin1", 0, 2);
  if (/^(\xff\xfe|[\t-~]\0)/.test(start)) return "utf-16le";
  return /^(\xfe\xff|\0[\t-~])/.test(start) ? "utf-16be" : "utf-8";
}

/** The text, however an editor saved it, with LF for every line end. Undefined if it is cut short or is not text. */
export function decodeText(bytes: Buffer): string | undefined {
  try {
    const text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
    return text.includes("\0") ? undefined : text.replace(/\r\n?/g, "\n");
  } catch (error) {
    // The decoder throws a TypeError for invalid bytes, which the caller reports.
    if (isError(error) && error.name === "TypeError") return undefined;
    throw error;
  }
}

type Parser = <T>(path: string, hint: string, parse: (text: string) => T) => Promise<T | undefined>;

/**
 * Makes a function that parses a text file, or returns undefined if there is none. Its `parse` throws to say what is
 * wrong with the text, and its `hint` tells the user what to do about a damaged file.
 */
export const fileParser =
  (codes: Record<"unreadable" | "damaged", TinkerErrorCode>): Parser =>
  async (path, hint, parse) => {
    const bytes = await readFile(path).catch((cause: NodeJS.ErrnoException) => {
      if (cause.code === "ENOENT" || cause.code === "ENOTDIR") return undefined;
      const details = { code: codes.unreadable, hint: "Check that it is a file that you may read.", cause };
      throw new TinkerError(`${path} cannot be read (${cause.code}).`, { ...details, category: "user" });
    });
    if (!bytes) return undefined;
    try {
      return parse(textOf(bytes));
    } catch (cause) {
      const problem = `${path} is not usable: ${messageOf(cause)}.`;
      throw new TinkerError(problem, { code: codes.damaged, category: "user", hint, cause });
    }
  };

function textOf(bytes: Buffer): string {
  if (["1f8b", "504b"].includes(bytes.toString("hex", 0, 2))) throw new Error("it is compressed (unpack it)");
  // Python also reads every line end as LF, so a template checked out on Windows renders the same.
  const text = decodeText(bytes);
  if (text === undefined) throw new Error("it is cut short, or is neither UTF-8 nor UTF-16 text");
  if (text.startsWith("version https://git-lfs")) throw new Error("it is a Git LFS pointer (run `git lfs pull`)");
  if (/^\s*<(!doctype html|html)/i.test(text)) throw new Error("it is an HTML page, saved in place of the file");
  return text;
}

/** Words for a POSIX shell, each of which stays one word whatever it holds. */
export const shellCommand = (...words: (string | false | undefined)[]): string =>
  words
    .flatMap((word) => (!word ? [] : /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
