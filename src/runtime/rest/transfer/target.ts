import { mkdir, mkdtemp, readdir, realpath, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import { messageOf } from "../../core/errors.js";
import { diskFault, fileError, renameWithRetry, unlessAbsent, writeThrough } from "../../core/files.js";
import { quoted, refused } from "../../http/download.js";

/** What a download leaves at the top of its folder. Encrypted exports add an extension. */
const CHECKPOINT_FILE = /^(adapter_config\.json|adapter_model[.-]|checkpoint_complete$)/;

const STAGING = ".tinkex-partial-";

/** Whether a path is in the temporary folder of other work, such as an export. */
export const isTemporary = (path: string): boolean => path.includes(sep + STAGING);

/** Where a download goes. */
export interface Target {
  /** An absolute path. */
  path: string;
  overwrite: boolean | undefined;
  signal: AbortSignal;
}

/**
 * Calls `fill` to write files into a hidden folder and return their names, then moves that folder to the target.
 * `scratch` is for temporary files.
 */
export function writeDirectory(
  target: Target,
  fill: (directory: string, scratch: string) => Promise<string[]>,
): Promise<string[]> {
  return staged(target, checkDirectory, async (path, staging, recheck) => {
    const fresh = join(staging, "new");
    await mkdir(fresh);
    const files = await fill(fresh, staging);
    for (const file of files) await flush(join(fresh, file));
    await ((await recheck()) ? swap(fresh, path) : renameWithRetry(fresh, path));
    return files;
  });
}

/** Like `writeDirectory`, for one file. */
export function writeFile(target: Target, fill: (file: string) => Promise<void>): Promise<void> {
  return staged(target, checkFile, async (path, staging, recheck) => {
    const fresh = join(staging, "new");
    await fill(fresh);
    await flush(fresh);
    await recheck();
    await renameWithRetry(fresh, path);
  });
}

function staged<T>(
  { path: absolute, overwrite = false, signal }: Target,
  check: (path: string, overwrite: boolean) => Promise<boolean>,
  task: (path: string, staging: string, recheck: () => Promise<boolean>) => Promise<T>,
): Promise<T> {
  const run = async (): Promise<T> => {
    // A link stays, and what it points to is replaced.
    const path = (await realpath(absolute).catch(unlessAbsent)) ?? absolute;
    await check(path, overwrite);
    await mkdir(dirname(path), { recursive: true });
    // Beside the target, because only a rename within one file system is atomic.
    const staging = await mkdtemp(join(dirname(path), STAGING));
    try {
      // Something may have appeared at the target during the download.
      return await task(path, staging, () => check(path, overwrite).finally(() => signal.throwIfAborted()));
    } finally {
      await removeFolder(staging);
    }
  };
  return run().catch(diskFault(`write ${absolute}`));
}

const needsOverwrite = (problem: string, noun: string): Error =>
  fileError(problem, { hint: `Name another ${noun}, or pass overwrite: true to replace it.`, param: "overwrite" });

/** Throws unless a folder may be put at the path, and returns whether one exists. */
async function checkDirectory(path: string, overwrite: boolean): Promise<boolean> {
  const found = await stat(path).catch(unlessAbsent);
  if (!found) return false;
  if (!found.isDirectory()) throw fileError(`${path} is a file.`, { hint: "Name a folder that does not exist yet." });
  const keep = (why: string): Error =>
    fileError(`${path} ${why}, and is never replaced.`, {
      hint: `Name a new folder, such as ${join(path, "adapter")}.`,
    });
  for (const [what, place] of Object.entries({ working: resolve(), home: homedir() })) {
    // A home directory may be missing or closed to this user, and is then compared by its name.
    const real = await realpath(place).catch(() => place);
    if (join(real, sep).startsWith(join(path, sep)))
      throw keep(`${real === path ? "is" : "holds"} the ${what} directory`);
  }
  if (found.dev !== (await stat(dirname(path))).dev) throw keep("is a mount point");
  const names = await readdir(path);
  if (names.length === 0) return true;
  if (names.includes(".git")) throw keep("is a Git repository");
  if (!names.some((name) => CHECKPOINT_FILE.test(name)))
    throw keep("exists but holds no checkpoint (no adapter_config.json)");
  // Last, so that overwriting is suggested only where it would work.
  if (!overwrite) throw needsOverwrite(`${path} exists and is not empty.`, "folder");
  return true;
}

async function checkFile(path: string, overwrite: boolean): Promise<boolean> {
  const found = await stat(path).catch(unlessAbsent);
  if (found && !found.isFile()) throw fileError(`${path} is a folder or a device.`, { hint: "Name a file." });
  if (found && !overwrite) throw needsOverwrite(`${path} exists.`, "file");
  return found !== undefined;
}

/** A rename cannot replace a folder that has files. The old one is moved outside the staging folder, to survive a failure. */
async function swap(fresh: string, path: string): Promise<void> {
  const old = dirname(fresh).replace(/partial(-\w+)$/, "previous$1");
  await renameWithRetry(path, old);
  try {
    await renameWithRetry(fresh, path);
  } catch (error) {
    await renameWithRetry(old, path).catch(() => {
      throw fileError(`Could not replace ${path} (${messageOf(error)}). What it held is now in ${old}.`, {
        cause: error,
      });
    });
    throw error;
  }
  await removeFolder(old);
}

/** Otherwise a power cut could leave the new name on files whose bytes never reached the disk. */
const flush = (file: string): Promise<void> => writeThrough(file, "r+");

/** A failure to clean up is ignored, because it would hide the result or the real error. */
const removeFolder = (path: string): Promise<void> => rm(path, { recursive: true, force: true }).catch(() => {});

/** Names that Windows treats as devices, with any extension and in any folder. */
const DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

/** Turns a name from a server into a safe relative path, or "" for the folder itself, by the same rules on every system. */
export function safePath(name: string): string {
  const parts = name.split("/").filter((part) => part !== "" && part !== ".");
  // Windows drops dots and spaces at the end of a part, so ".. " leads upwards too.
  const unsafe = (part: string): boolean => /[\\:\p{Cc}]|[. ]$/u.test(part) || DEVICE.test(part);
  if (name.startsWith("/") || parts.some(unsafe)) {
    throw refused(`The server named a file ${quoted(name)}, which could lie outside the folder.`);
  }
  return parts.join("/");
}

/** The names of one checkpoint's files. */
export class FileNames {
  readonly #byKey = new Map<string, string>();

  /** Checks a name and returns its relative path. Names that differ only in case or normalization are refused. */
  add(name: string): string {
    const path = safePath(name);
    if (!path) throw refused("The server gave a file no name.");
    const key = path.normalize().toLowerCase();
    if (this.#byKey.has(key)) throw refused(`The server named the file ${quoted(path)} twice.`);
    this.#byKey.set(key, path);
    return path;
  }

  get sorted(): string[] {
    return [...this.#byKey.values()].sort();
  }
}
