import { randomUUID } from "node:crypto";
import { copyFile, mkdir, rm, stat, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { renameWithRetry, underlyingError } from "../../core/files.js";
import { failure } from "../failure.js";
import { parseFile } from "../parse-file.js";
import { isCommit } from "./names.js";

/** What to do about a damaged file in the cache. */
export const CACHE_REMEDY = "Delete it, and the file that it links to if any, to have it downloaded again.";

/** One repository's folder in the cache, laid out as Python's `huggingface_hub` does it. */
export class RepositoryCache {
  readonly #root: string;

  constructor(cache: string, id: string) {
    this.#root = join(cache, `models--${id.replace("/", "--")}`);
  }

  snapshot(commit: string): string {
    return join(this.#root, "snapshots", commit);
  }

  /** The commit at which a revision was last seen. */
  async commitOf(revision: string): Promise<string | undefined> {
    if (isCommit(revision)) return revision;
    return parseFile(join(this.#root, "refs", revision), CACHE_REMEDY, (text) => {
      if (!isCommit(text.trim())) throw new Error("it does not hold a commit hash");
      return text.trim();
    });
  }

  /** True if the file is cached, false if the commit is known to lack it, and otherwise undefined. */
  async has(commit: string, file: string): Promise<boolean | undefined> {
    if (await isFile(join(this.snapshot(commit), file))) return true;
    return (await isFile(join(this.#root, ".no_exist", commit, file))) ? false : undefined;
  }

  saveRef(revision: string, commit: string): Promise<void> {
    return write(join(this.#root, "refs", revision), commit);
  }

  saveAbsence(commit: string, file: string): Promise<void> {
    return write(join(this.#root, ".no_exist", commit, file), "");
  }

  /** Puts a file in a snapshot, calling `download` unless another commit has the same contents. */
  async saveFile(commit: string, file: string, etag: string, download: () => Promise<Uint8Array>): Promise<void> {
    const blob = join(this.#root, "blobs", etag);
    if (!(await isFile(blob))) await write(blob, await download());
    await place(join(this.snapshot(commit), file), (temporary) =>
      // Windows allows links only to administrators and in developer mode. Any other fault fails the copy too.
      symlink(join("..", "..", "blobs", etag), temporary).catch(() => copyFile(blob, temporary)),
    );
  }
}

async function isFile(path: string): Promise<boolean> {
  const found = await stat(path).catch((cause: NodeJS.ErrnoException) => {
    // A missing file or a broken link is a cache miss.
    if (/^E(NOENT|NOTDIR|LOOP)$/.test(cause.code ?? "")) return undefined;
    const hint = "Check its permissions, or set HF_HUB_CACHE to another directory.";
    throw failure(`${path} cannot be read (${cause.code}).`, { hint, cause });
  });
  return found?.isFile() ?? false;
}

const write = (path: string, data: string | Uint8Array): Promise<void> =>
  place(path, (temporary) => writeFile(temporary, data, { flush: true }));

/** A file appears whole or not at all, and processes that race write the same contents, so no lock is needed. */
async function place(path: string, create: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = `${path}.${randomUUID()}.incomplete`;
  try {
    await mkdir(dirname(path), { recursive: true });
    await create(temporary);
    await renameWithRetry(temporary, path);
  } catch (cause) {
    // The write error is the one to report, and a leftover temporary file is never read.
    await rm(temporary, { force: true }).catch(() => {});
    const { code } = underlyingError(cause as NodeJS.ErrnoException);
    throw failure(`${path} cannot be written (${code}). Set HF_HUB_CACHE to a writable directory with room.`, {
      cause,
    });
  }
}
