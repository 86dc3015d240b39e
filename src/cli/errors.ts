import { TinkerError } from "../runtime/errors.js";

/** The command line is wrong. The exit code is 2. */
export class UsageError extends Error {}

/** The command could not do its work. The exit code is 1, as for a `TinkerError`. */
export class Failure extends Error {}

/** What to tell the user. Only a fault of tinkex itself comes with its stack. */
export function explain(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const expected = [UsageError, Failure, TinkerError].some((kind) => error instanceof kind) || "syscall" in error;
  // The library does not know the name of the flag.
  return expected
    ? error.message.replace(/ask to overwrite it\.$/, "add --force to replace it.")
    : (error.stack ?? error.message);
}
