import { closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { dirname } from "node:path";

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
    renameSync(temporary, path);
  } catch (error) {
    discard(temporary);
    throw error;
  }
  try {
    flushed(dirname(path), "r");
  } catch {
    // Windows and some network file systems cannot flush a directory.
  }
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
export async function replaceFile(path: string, text: string): Promise<void> {
  await writeThrough(path + UNFINISHED, "w", text);
  await rename(path + UNFINISHED, path);
  await writeThrough(dirname(path), "r").catch(() => {});
}

/** Removes a file that nothing refers to. One that stays does no harm, so this never fails. */
export function discard(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch {}
}
