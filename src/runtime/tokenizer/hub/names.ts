// Each of these names becomes part of a path in the cache or of a URL, so none may hold a way out of either.

/** Whether a name is a repository id by the Hub's rules. With `--` allowed, two ids could share a cache folder. */
export const isRepositoryId = (name: string): boolean =>
  /^(\w[\w.-]{0,95}\/)?\w[\w.-]{0,95}$/.test(name) && !/--|\.\./.test(name);

/** Whether a name is a branch, a tag, a commit or a reference such as `refs/pr/1`. */
export const isRevision = (name: string): boolean =>
  name.length <= 200 && name.split("/").every((part) => /^[\p{L}\p{N}_][\p{L}\p{N}_.+@=-]*$/u.test(part));

/** Whether a name is a full commit hash. */
export const isCommit = (name: string): boolean => /^[0-9a-f]{40}$/.test(name);

/** Whether an ETag can name a file. */
export const isBlobName = (name: string): boolean => /^\w[\w.-]{0,127}$/.test(name);
