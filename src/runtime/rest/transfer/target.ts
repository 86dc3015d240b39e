import { mkdir, mkdtemp, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import { messageOf } from "../../core/errors.js";
import { diskFault, fileError, unlessAbsent, writeThrough } from "../../core/files.js";
import { NeedsParam } from "./needs-param.js";

/** What a download leaves at the top of its folder. Encrypted exports add an ending. */
const CHECKPOINT_FILE = /^(adapter_config\.json|adapter_model[.-]|checkpoint_complete$)/;

/** Where a download goes. */
export interface Target {
  path: string;
  overwrite: boolean | undefined;
  signal: AbortSignal;
}

/**
 * Has `fill` write files into a hidden folder and name them, then puts that folder in the target's place. `fill` also
 * gets a folder for files that are not kept.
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
    await ((await recheck()) ? swap(fresh, path) : rename(fresh, path));
    return files;
  });
}

/** The same for one file. */
export function writeFile(target: Target, fill: (file: string) => Promise<void>): Promise<void> {
  return staged(target, checkFile, async (path, staging, recheck) => {
    const fresh = join(staging, "new");
    await fill(fresh);
    await flush(fresh);
    await recheck();
    await rename(fresh, path);
  });
}

function staged<T>(
  { path: given, overwrite = false, signal }: Target,
  check: (path: string, overwrite: boolean) => Promise<boolean>,
  task: (path: string, staging: string, recheck: () => Promise<boolean>) => Promise<T>,
): Promise<T> {
  const absolute = resolve(given);
  const run = async (): Promise<T> => {
    // A link stays, and what it points to is replaced.
    const path = (await realpath(absolute).catch(unlessAbsent)) ?? absolute;
    await check(path, overwrite);
    await mkdir(dirname(path), { recursive: true });
    // Beside the target, because only a rename within one file system is atomic.
    const staging = await mkdtemp(join(dirname(path), ".tinkex-partial-"));
    try {
      // Something may have appeared at the target while the bytes travelled.
      return await task(path, staging, () => check(path, overwrite).finally(() => signal.throwIfAborted()));
    } finally {
      await discard(staging);
    }
  };
  return run().catch(diskFault(`write ${absolute}`));
}

const inTheWay = (problem: string, noun: string): Error =>
  new NeedsParam("file", ({ overwrite }) => `${problem}. Name another ${noun}, or pass ${overwrite} to replace it.`);

/** Throws unless a folder may be put at the path, and says whether one is there. */
async function checkDirectory(path: string, overwrite: boolean): Promise<boolean> {
  const found = await stat(path).catch(unlessAbsent);
  if (!found) return false;
  if (!found.isDirectory()) throw fileError(`${path} is a file. Name a folder that does not exist yet.`);
  const keep = (why: string): Error =>
    fileError(`${path} ${why}, and is never replaced. Name a new folder, such as ${join(path, "adapter")}.`);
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
  if (!overwrite) throw inTheWay(`${path} exists and is not empty`, "folder");
  return true;
}

async function checkFile(path: string, overwrite: boolean): Promise<boolean> {
  const found = await stat(path).catch(unlessAbsent);
  if (found && !found.isFile()) throw fileError(`${path} is a folder or a device. Name a file.`);
  if (found && !overwrite) throw inTheWay(`${path} exists`, "file");
  return found !== undefined;
}

/** No system renames a folder over one that has files. The old one waits outside the staging folder, which is deleted. */
async function swap(fresh: string, path: string): Promise<void> {
  const old = dirname(fresh).replace(/partial(-\w+)$/, "previous$1");
  await rename(path, old);
  try {
    await rename(fresh, path);
  } catch (error) {
    await rename(old, path).catch(() => {
      throw fileError(`Could not replace ${path} (${messageOf(error)}). What it held is now in ${old}.`, error);
    });
    throw error;
  }
  await discard(old);
}

/** Otherwise a power cut could leave the new name on files whose bytes never reached the disk. */
const flush = (file: string): Promise<void> => writeThrough(file, "r+");

/** Litter that cannot be removed hides neither the result nor the real failure. */
const discard = (path: string): Promise<void> => rm(path, { recursive: true, force: true }).catch(() => {});
