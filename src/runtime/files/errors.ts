import { accessSync, constants } from "node:fs";
import { dirname } from "node:path";
import { TinkerError } from "../errors.js";

const REMEDIES: Record<string, string> = {
  ENOSPC: "Free some space, or choose another disk.",
  EDQUOT: "Free some space, or choose another disk.",
  EFBIG: "The file is too large for that disk. Choose another.",
  EROFS: "That disk is read-only. Choose another place.",
  ENOENT: "Check the path, and that its folder exists.",
  EISDIR: "That is a folder. Name a file.",
  ENOTDIR: "A part of that path is a file. Choose another place.",
  EEXIST: "A file is in the way. Choose another place.",
};

export const isSystemError = (error: unknown): error is NodeJS.ErrnoException =>
  error instanceof Error && "syscall" in error;

/** A file or folder cannot be used as it is. */
export const fileError = (message: string, cause?: unknown): TinkerError =>
  new TinkerError(message, { code: "file", category: "user", cause });

/** A fault of the file system and its remedy. Node's own message may name a temporary file, so that part is cut. */
export function diskError(doing: string, error: NodeJS.ErrnoException): TinkerError {
  const cause = underlyingError(error);
  const hint = REMEDIES[cause.code ?? ""] ?? "Check the path and its permissions.";
  const problem = `Could not ${doing} (${cause.message.split(",")[0]}).`;
  return new TinkerError(problem, { code: "file", category: "user", hint, cause });
}

/** Node's recursive `mkdir` reports a read-only disk as ENOENT. The nearest folder that exists gives the real cause. */
export function underlyingError(error: NodeJS.ErrnoException): NodeJS.ErrnoException {
  if (error.code !== "ENOENT" || error.syscall !== "mkdir" || !error.path) return error;
  for (let path = error.path; path !== dirname(path); path = dirname(path)) {
    try {
      accessSync(dirname(path), constants.W_OK);
      break;
    } catch (refusal) {
      if (isSystemError(refusal) && refusal.code !== "ENOENT") return refusal;
    }
  }
  return error;
}

/** For `catch`: turns a fault of the file system into a `TinkerError`, and passes anything else on. */
export const diskFault =
  (doing: string) =>
  (cause: unknown): never => {
    throw isSystemError(cause) ? diskError(doing, cause) : cause;
  };

export function unlessAbsent(error: unknown): undefined {
  if (isSystemError(error) && error.code === "ENOENT") return undefined;
  throw error;
}
