import { TinkerError } from "../runtime/core/errors.js";

/** Hints by `param`, for errors whose own hint names a param that the command line spells differently. */
const HINTS: Record<string, string> = {
  overwrite: "Name another path, or pass --force to replace it.",
  base_model: "Pass --base-model.",
};
/** Remedies that name an option of the client, and what takes their place on the command line. */
const OPTIONS = [
  [", or pass apiKey.", ". Without one, try tinkex serve or tinkex train sft --local."],
  ["(apiKey or TINKER_API_KEY)", "(TINKER_API_KEY)"],
  ["(baseUrl or TINKER_BASE_URL)", "(--base-url or TINKER_BASE_URL)"],
] as const;

/** The command line is wrong. The exit code is 2. */
export class UsageError extends Error {}

/** The command could not do its work. The exit code is 1, as for a `TinkerError`. */
export class Failure extends Error {}

/** What to tell the user. Only a fault of tinkex itself comes with its stack. */
export function explain(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const hint = error instanceof TinkerError && error.hint && HINTS[error.param ?? ""];
  if (hint) return `${error.problem} ${hint}`;
  if (error instanceof TinkerError) return OPTIONS.reduce((text, [from, to]) => text.replace(from, to), error.message);
  const expected = [UsageError, Failure].some((kind) => error instanceof kind) || "syscall" in error;
  return expected ? error.message : (error.stack ?? error.message);
}
