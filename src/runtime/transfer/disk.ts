import { TinkerError } from "../errors.js";

const REMEDIES: Record<string, string> = {
  ENOSPC: "Free some space, or choose another disk.",
  EDQUOT: "Free some space, or choose another disk.",
  ENOTDIR: "A part of that path is a file. Choose another place.",
  EEXIST: "A file is in the way. Choose another place.",
};

export const isSystemError = (error: unknown): error is NodeJS.ErrnoException =>
  error instanceof Error && "syscall" in error;

/** For `catch`: turns a fault of the file system into a `TinkerError`, and passes anything else on. */
export const diskFault =
  (doing: string) =>
  (cause: unknown): never => {
    if (!isSystemError(cause)) throw cause;
    const remedy = REMEDIES[cause.code ?? ""] ?? "Check the path and its permissions.";
    throw new TinkerError(`Could not ${doing} (${cause.message.split(",")[0]}). ${remedy}`, {
      code: "validation",
      cause,
    });
  };

export function unlessAbsent(error: unknown): undefined {
  if (isSystemError(error) && error.code === "ENOENT") return undefined;
  throw error;
}
