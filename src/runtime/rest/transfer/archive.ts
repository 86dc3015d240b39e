import { closeSync, createReadStream, mkdirSync, openSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import type { ReadEntry } from "tar";
import { invalidResponse, messageOf, TinkerError } from "../../core/errors.js";
import { isSystemError } from "../../core/files.js";
import { quoted, refused } from "../../http/download.js";
import { FileNames, safePath } from "./target.js";

const FILE_TYPES = ["File", "OldFile", "ContiguousFile"];
/** The pax records by which GNU tar, star and Solaris mark a sparse file. Its entry looks like a plain file, and holds only the parts between its holes. */
const SPARSE_RECORD = /^\d+ (GNU\.sparse\.|SCHILY\.filetype=sparse|SUN\.holesdata=)/m;

/**
 * Unpacks a tar file, gzipped or not, and returns the names of its files. `tar` is used only as a parser, so only plain
 * files are created, the archive's owners and modes are ignored, and no write is pending when this fails.
 */
export async function unpack(archive: string, directory: string, signal: AbortSignal): Promise<string[]> {
  const { Parser } = await import("tar");
  const names = new FileNames();
  let descriptor: number | undefined;
  let ended = false;
  let sparse = false;
  const closeFile = (): void => {
    if (descriptor !== undefined) closeSync(descriptor);
    descriptor = undefined;
  };
  const refuse = ({ path, type }: ReadEntry): never => {
    throw refused(`The archive holds ${quoted(path)}, which is ${/Link$/.test(type) ? "a link" : "not a plain file"}.`);
  };
  const extract = (entry: ReadEntry): void => {
    if (sparse) {
      throw invalidResponse(`The archive holds ${quoted(entry.path)} as a sparse file, which tinkex cannot unpack.`, {
        hint: "Have the server pack it as a plain file.",
      });
    }
    // Folders are made only for the files in them. The archive's own folder may be named "/".
    if (entry.type === "Directory") safePath(entry.path === "/" ? "." : entry.path);
    else if (!FILE_TYPES.includes(entry.type)) refuse(entry);
    else {
      const file = join(directory, names.add(entry.path));
      mkdirSync(dirname(file), { recursive: true });
      closeFile();
      const opened = openSync(file, "wx");
      descriptor = opened;
      entry.on("data", (chunk) => writeFileSync(opened, chunk));
    }
    entry.resume();
  };
  // The parser calls these from within `write`, so what they throw comes out there.
  const parser = new Parser({ strict: true, onReadEntry: extract });
  parser.on("meta", (records: string) => {
    sparse ||= SPARSE_RECORD.test(records);
  });
  parser.on("ignoredEntry", refuse).on("eof", () => {
    ended = true;
  });
  try {
    // Reading continues past the last entry, because gzip's checksum comes after it.
    for await (const chunk of await contentOf(archive)) {
      signal.throwIfAborted();
      if (!ended) parser.write(chunk);
    }
    if (!ended) throw new Error("it is cut short, or is not a tar file");
    if (names.sorted.length === 0) throw new Error("it holds no files");
    return names.sorted;
  } catch (cause) {
    if (signal.aborted || cause instanceof TinkerError || isSystemError(cause)) throw cause;
    const problem = `The checkpoint's archive cannot be unpacked: ${messageOf(cause)}.`;
    throw invalidResponse(problem, { hint: "Try again, or check the server." });
  } finally {
    closeFile();
  }
}

/** tar would inflate each chunk whole, and on the main thread. */
async function contentOf(archive: string): Promise<AsyncIterable<Buffer>> {
  const gzipped = (await buffer(createReadStream(archive, { end: 1 }))).toString("hex") === "1f8b";
  const stream = createReadStream(archive);
  // An error of either stream reaches the reader of the last one, so the callback has nothing to do.
  return gzipped ? pipeline(stream, createGunzip({ chunkSize: 2 ** 16 }), () => {}) : stream;
}
