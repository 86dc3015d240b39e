import { createHash, randomBytes } from "node:crypto";
import { readdir, rm, stat, utimes, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { misconfigured } from "../../runtime/errors.js";
import { codeOf } from "./files.js";

export interface Lock {
  /** Throws if another process has taken the directory over. */
  renew(): Promise<void>;
  release(): Promise<void>;
}

const RENEW_MS = 10_000;
const STALE_MS = 60_000;
const NAME = /^lock\.(\w+)\.(\d+)\.\w+$/;
const held = new Set<string>();

/**
 * Each contender writes a file of its own and then looks for others, so no two can miss each other, and clearing away
 * a dead one's file can never remove a live one's.
 */
export async function lockDirectory(directory: string): Promise<Lock> {
  const host = createHash("sha256").update(hostname()).digest("hex").slice(0, 8);
  const own = `lock.${host}.${process.pid}.${randomBytes(4).toString("hex")}`;
  const path = join(directory, own);
  const renew = (): Promise<void> =>
    utimes(path, new Date(), new Date()).catch((error: unknown) => {
      if (codeOf(error) !== "ENOENT") throw error;
      throw misconfigured(
        `This run has lost ${directory}: it was removed, or another process took it over. Run it again once nothing else uses it.`,
      );
    });
  const timer = setInterval(() => renew().catch(() => {}), RENEW_MS).unref();
  const release = async (): Promise<void> => {
    clearInterval(timer);
    held.delete(own);
    await rm(path, { force: true });
  };

  held.add(own);
  try {
    await writeFile(path, "");
    for (const name of await readdir(directory)) {
      const [, theirHost, pid] = NAME.exec(name) ?? [];
      if (!pid || name === own) continue;
      const here = theirHost === host;
      // The age covers what a process id cannot: another machine, and an id that has been given out again.
      const renewedMs = (await stat(join(directory, name)).catch(() => undefined))?.mtimeMs ?? 0;
      if (Date.now() - renewedMs < STALE_MS && (!here || isRunning(Number(pid), name))) {
        const remedy = here ? "Stop it" : "If it has died, wait a minute. Otherwise stop it";
        const holder = `process ${pid}${here ? "" : " on another machine"}`;
        throw misconfigured(`${directory} is in use by ${holder}. ${remedy}, or choose another directory.`);
      }
      await rm(join(directory, name), { force: true });
    }
  } catch (error) {
    await release().catch(() => {});
    throw error;
  }
  return { renew, release };
}

function isRunning(pid: number, name: string): boolean {
  // In a restarted container, the dead holder had this very id.
  if (pid === process.pid) return held.has(name);
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}
