import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { misconfigured } from "../../runtime/errors.js";

/** The name says everything, so a lock is never seen half written: process id, its start, the directory's inode. */
const NAME = /^server-([1-9]\d*)-(\d+)-(\d+)-[\da-f]{8}\.lock$/;
const UNKNOWN = "0";

/** When a running process began, where Linux tells. That shows an id which has passed to another process. */
function startOf(pid: number): string | undefined {
  try {
    const [state, ...rest] = readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" ");
    return state === "Z" ? undefined : rest[18];
  } catch {
    try {
      process.kill(pid, 0);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EPERM") return undefined;
    }
    return UNKNOWN;
  }
}

/**
 * One server's claim to a directory. Each writes a file of its own before it looks for others', so two that start
 * together cannot both win. The file of a dead process, or one that came with a copy of the directory, is removed.
 */
export class Lock {
  readonly #path: string;

  constructor(directory: string) {
    const inode = `${statSync(directory, { bigint: true }).ino}`;
    const own = `server-${process.pid}-${startOf(process.pid)}-${inode}-${randomUUID().slice(0, 8)}.lock`;
    this.#path = join(directory, own);
    writeFileSync(this.#path, "");
    for (const name of readdirSync(directory)) {
      const [, pid, start, place] = NAME.exec(name) ?? [];
      if (!pid || name === own) continue;
      if (place === inode && [start, UNKNOWN].includes(startOf(Number(pid)) ?? "")) {
        this.release();
        throw misconfigured(
          `${directory} is in use by another local server, in process ${pid}. Stop it, or choose another directory. ` +
            `If that process is not a server, delete ${name}.`,
        );
      }
      rmSync(join(directory, name), { force: true });
    }
  }

  /** A server in another container cannot see this process, and takes the directory over. This one then has to stop. */
  assertHeld(): void {
    if (!existsSync(this.#path))
      throw new Error("its lock is gone, so another server may be using it. Start this one again");
  }

  release(): void {
    rmSync(this.#path, { force: true });
  }
}
