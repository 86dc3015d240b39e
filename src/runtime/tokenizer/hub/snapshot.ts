import { hasStatus, TinkerError } from "../../core/errors.js";
import { FILES } from "../directory.js";
import { failure } from "../failure.js";
import type { LoadContext } from "../shared.js";
import { RepositoryCache } from "./cache.js";
import { isCommit } from "./names.js";
import { download, type FileInfo, lookUp, type Remote } from "./remote.js";
import type { Settings } from "./settings.js";

const MAX_RETRIES = 3;

/** The directory in the cache that holds a repository's tokenizer files, brought up to date if the Hub allows. */
export async function snapshotOf(
  id: string,
  revision: string,
  settings: Settings,
  context: LoadContext,
): Promise<string> {
  const cache = new RepositoryCache(settings.cache, id);
  // Online, a damaged reference is simply replaced.
  const known = await cache
    .commitOf(revision)
    .catch((error: unknown) => (settings.offline ? Promise.reject(error) : undefined));
  const [config, template, json, tiktoken] = known
    ? await Promise.all(
        [FILES.config, FILES.template, FILES.json, FILES.tiktoken].map((file) => cache.has(known, file)),
      )
    : [];
  // Python may not have asked for the template's file, so only the config must be accounted for.
  const cached = known && (json || tiktoken) && config !== undefined ? cache.snapshot(known) : undefined;
  if (cached && (settings.offline || (isCommit(revision) && template !== undefined))) return cached;
  if (settings.offline) {
    const missing = json || tiktoken ? `Its ${FILES.config}` : "It";
    throw failure(
      `${missing} is not in the cache at ${settings.cache} for revision ${revision}, and downloads are off. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE for one run, or load it from a directory.`,
    );
  }
  try {
    // With a copy to fall back on, nobody is kept waiting for retries.
    const remote = {
      ...context,
      settings,
      id,
      token: await settings.readToken(),
      maxRetries: cached ? 0 : MAX_RETRIES,
    };
    const commit = await updateWithTokenFallback(cache, remote, revision);
    // Last, so that an interrupted update leaves the earlier snapshot in use.
    if (commit !== known) await cache.saveRef(revision, commit);
    return cache.snapshot(commit);
  } catch (error) {
    // A model's tokenizer rarely changes, so the cached copy serves when the Hub or the disk fails.
    if (cached && error instanceof TinkerError && !context.signal.aborted) return cached;
    throw error;
  }
}

/** The Hub refuses an expired or revoked token even for a public repository, which needs none. */
async function updateWithTokenFallback(cache: RepositoryCache, remote: Remote, revision: string): Promise<string> {
  try {
    return await update(cache, remote, revision);
  } catch (error) {
    if (!remote.token || !hasStatus(error, 401)) throw error;
    return update(cache, { ...remote, token: undefined }, revision).catch((anonymous: unknown) => {
      // If the repository does need a token, the first reply says what is wrong with this one.
      throw hasStatus(anonymous, 401, 403) ? error : anonymous;
    });
  }
}

async function update(cache: RepositoryCache, remote: Remote, revision: string): Promise<string> {
  const head = isCommit(revision) ? undefined : await lookUp(remote, revision, FILES.config);
  // Every file comes from this one commit, even if the branch moves meanwhile.
  const commit = head?.commit ?? revision;

  async function obtain(file: string, info?: FileInfo): Promise<boolean> {
    const has = await cache.has(commit, file);
    if (has !== undefined) return has;
    const { etag } = info ?? (await lookUp(remote, commit, file));
    if (etag) await cache.saveFile(commit, file, etag, () => download(remote, commit, file, etag));
    else await cache.saveAbsence(commit, file);
    return etag !== undefined;
  }

  // The vocabulary comes last, so a snapshot that has it has the rest.
  await obtain(FILES.config, head);
  await obtain(FILES.template);
  if ((await obtain(FILES.json)) || (await obtain(FILES.tiktoken))) return commit;
  throw failure(
    `The repository has neither ${FILES.json} nor ${FILES.tiktoken}. Name one that has, such as that of the base model.`,
  );
}
