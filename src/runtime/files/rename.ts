import { renameSync } from "node:fs";
import { rename } from "node:fs/promises";
import { sleep } from "../async/clock.js";
import { holdProcess } from "../async/hold.js";
import { isSystemError } from "./errors.js";

/** The waits double from 10 ms, and add up to about 2.5 s. */
const MAX_RETRIES = 8;

/** The wait before the next attempt. Throws the error if there is to be none. */
function delayAfter(error: unknown, retries: number): number {
  // Windows refuses a rename while a virus scanner, an indexer or a reader has either file open.
  const isLocked =
    process.platform === "win32" && isSystemError(error) && /^E(PERM|ACCES|BUSY)$/.test(error.code ?? "");
  if (!isLocked || retries >= MAX_RETRIES) throw error;
  return 10 * 2 ** retries;
}

/** Renames a file or folder, and on Windows waits briefly for other programs to release it. */
export async function renameWithRetry(from: string, to: string, signal?: AbortSignal): Promise<void> {
  for (let retries = 0; ; retries++) {
    try {
      return await rename(from, to);
    } catch (error) {
      const delayMs = delayAfter(error, retries);
      await holdProcess(() => sleep(delayMs, signal));
    }
  }
}

/** `renameWithRetry` for callers that cannot yield. It blocks the thread while it waits. */
export function renameWithRetrySync(from: string, to: string): void {
  for (let retries = 0; ; retries++) {
    try {
      renameSync(from, to);
      return;
    } catch (error) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, delayAfter(error, retries));
    }
  }
}
