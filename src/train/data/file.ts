import { type FileHandle, open } from "node:fs/promises";
import { invalid, messageOf, TinkerError } from "../../runtime/core/errors.js";
import { type Entry, printable } from "./entry.js";
import { brief, isBlank } from "./fields.js";
import { readJson } from "./json.js";
import { SHAPES } from "./rows.js";
import { peek, readText } from "./text.js";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder; name a file in it",
  EACCES: "permission is denied",
};

const JSON_START = /^\s*(\{\s*["'}]|\[\s*[{[\]])/;

/** The raw rows of a file. Its content decides how it is read, as names often mislead. */
export async function* readFile(file: string, signal?: AbortSignal): AsyncGenerator<Entry> {
  let handle: FileHandle | undefined;
  try {
    handle = await open(file);
    const before = await handle.stat();
    const [head, text] = await peek(readText(file, chunksOf(handle, signal)), 2 ** 15);
    yield* await pickReader(file, head.join(""), text);
    const after = await handle.stat();
    if (before.isFile() && (after.size !== before.size || after.mtimeMs !== before.mtimeMs)) {
      const message = `${printable(file)} changed while it was being read. Try again once it is complete.`;
      throw new TinkerError(message, { code: "file", category: "user" });
    }
  } catch (cause) {
    if (!(cause instanceof Error && "syscall" in cause && "code" in cause)) throw cause;
    const reason = CAUSES[String(cause.code)];
    const message = printable(`Cannot read ${file}: ${reason ?? messageOf(cause)}.`);
    throw new TinkerError(message, { code: "file", category: reason ? "user" : "unknown", cause });
  } finally {
    await handle?.close();
  }
}

async function pickReader(file: string, head: string, text: AsyncIterable<string>): Promise<AsyncIterable<Entry>> {
  if (isBlank(head) || JSON_START.test(head)) return readJson(file, text);
  const header = (await import("./header.js")).findHeader(head);
  if (header) return (await import("./csv.js")).readCsv(file, text, header);
  if (/^[{[]\s*["{]/m.test(head) || /\.(nd)?jsonl?$/i.test(file)) return readJson(file, text);
  const first = JSON.stringify(brief(head.trimStart().split("\n", 1).join()));
  const reason = `is not JSON, and has no header with the columns ${SHAPES}. It begins with ${first}.`;
  throw invalid(printable(`${file} ${reason}`));
}

async function* chunksOf(handle: FileHandle, signal?: AbortSignal): AsyncGenerator<Buffer> {
  for (;;) {
    signal?.throwIfAborted();
    const { buffer, bytesRead } = await handle.read({ buffer: Buffer.allocUnsafe(2 ** 16) });
    if (bytesRead === 0) return;
    yield buffer.subarray(0, bytesRead);
  }
}
