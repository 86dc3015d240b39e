import { open, readFile, rename } from "node:fs/promises";

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

/** A file's text, without a byte-order mark that an editor may have added. */
export async function readIfThere(path: string): Promise<string | undefined> {
  try {
    const bytes = await readFile(path);
    return new TextDecoder({ 255: "utf-16le", 254: "utf-16be" }[bytes[0] ?? 0]).decode(bytes);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Resolves once the text is on the disk. */
export async function writeThrough(path: string, text: string, flag: "w" | "a"): Promise<void> {
  const file = await open(path, flag);
  try {
    await file.writeFile(text);
    await file.datasync();
  } finally {
    await file.close();
  }
}

/** Readers find the old text or the new. Only the lock's holder writes, so one temporary name is enough. */
export async function replaceFile(path: string, text: string): Promise<void> {
  await writeThrough(`${path}.tmp`, text, "w");
  await rename(`${path}.tmp`, path);
}
