import { randomUUID } from "node:crypto";
import { realpathSync, statSync, writeFileSync } from "node:fs";
import { diskFault, writeAtomically } from "../runtime/core/files.js";

const FORBIDDEN = process.platform === "win32" ? /[/\\:*?"<>|]/g : /[/\\]/g;

/** An id or a path as the name of one file. */
export const fileName = (text: string): string => text.replace(FORBIDDEN, "_");

/** Writes a file that the user has named. A link is followed, and a device or a pipe is written to, not replaced. */
export function writeOutput(path: string, content: string): void {
  try {
    const existing = statSync(path, { throwIfNoEntry: false });
    const target = existing?.isFile() ? realpathSync(path) : path;
    if (existing && !existing.isFile()) writeFileSync(path, content);
    else writeAtomically(target, content, `${target}.${randomUUID()}.tmp`);
  } catch (error) {
    diskFault(`write ${path}`)(error);
  }
}
