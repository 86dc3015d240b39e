import { readFile } from "node:fs/promises";
import { encodingOf } from "../../runtime/files/text.js";

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

/** A file's text, however an editor saved it. A kill may have cut its last character in two, which is no error. */
export async function readIfThere(path: string): Promise<string | undefined> {
  try {
    const bytes = await readFile(path);
    return new TextDecoder(encodingOf(bytes)).decode(bytes);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
