import { closeSync, fsyncSync, openSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { isSystemError } from "./errors.js";
import { renameWithRetry, renameWithRetrySync } from "./rename.js";

export const UNFINISHED = ".tmp";

function flushed(path: string, flags: string, write?: (descriptor: number) => void): void {
  const descriptor = openSync(path, flags);
  try {
    write?.(descriptor);
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** After a crash or a power cut, the path holds either what it held before or all of `content`. */
export function writeAtomically(path: string, content: Uint8Array | string, temporary = path + UNFINISHED): void {
  try {
    flushed(temporary, "w", (descriptor) => writeFileSync(descriptor, content));
    renameWithRetrySync(temporary, path);
  } catch (error) {
    discard(temporary);
    throw error;
  }
  try {
    flushed(dirname(path), "r");
  } catch (error) {
    unlessFlushUnsupported(error);
  }
}

/** Windows and some network file systems cannot flush a directory. A failing or full disk is still an error. */
function unlessFlushUnsupported(error: unknown): void {
  if (!isSystemError(error) || /^E(IO|NOSPC|DQUOT|ROFS)$/.test(error.code ?? "")) throw error;
}

/** Resolves once the text, or without one what the file or folder already holds, is on the disk. */
export async function writeThrough(path: string, flags: "w" | "a" | "r" | "r+", text?: string): Promise<void> {
  const file = await open(path, flags);
  try {
    if (text !== undefined) await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** `writeAtomically` for a thread that has other work, and is the only one to write the path. */
export async function replaceFile(path: string, text: string, temporary = path + UNFINISHED): Promise<void> {
  await writeThrough(temporary, "w", text);
  await renameWithRetry(temporary, path);
  await writeThrough(dirname(path), "r").catch(unlessFlushUnsupported);
}

/** Removes a file that nothing refers to. It never fails. */
export function discard(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch {
    // A leftover file does no harm, and this error would hide the one that the caller is cleaning up after.
  }
}
