import type { EndpointParams } from "../../generated/endpoints.js";
import { invalid, invalidParam } from "../core/errors.js";

/** The parts of a `tinker://` path, named as the endpoint functions take them. */
export type TinkerPathParts = Pick<EndpointParams["deleteCheckpoint"], "training_run_id" | "kind" | "name">;

const PREFIX = "tinker://";
export const KINDS: readonly TinkerPathParts["kind"][] = ["weights", "sampler_weights", "external_weights"];

const kindOf = (text: string | undefined): TinkerPathParts["kind"] | undefined => KINDS.find((kind) => kind === text);

/**
 * Splits `tinker://RUN/KIND/NAME`, which a URL parser cannot do, because run ids hold colons. The form
 * `tinker://RUN/NAME`, which some servers give, is read as sampler weights. Anything else throws a `validation` error.
 */
export function parseTinkerPath(path: string): TinkerPathParts {
  // A value that does not look like a path is not quoted, because it may be a misplaced API key.
  if (typeof path !== "string" || !path.startsWith(PREFIX)) {
    throw invalidParam(
      "path",
      `must be a checkpoint's path, of the form ${PREFIX}RUN/KIND/NAME, not a file or folder.`,
    );
  }
  const refuse = (why: string): Error =>
    invalid(`${JSON.stringify(path.slice(0, 300))} is not a checkpoint's path: ${why}.`, { param: "path" });
  if (/[\\\p{Cc}\p{Surrogate}]/u.test(path)) throw refuse("it contains a backslash or a control character");
  const parts = path.slice(PREFIX.length).split("/");
  if (parts.length === 2 && !kindOf(parts[1])) parts.splice(1, 0, "sampler_weights");
  const [training_run_id = "", middle, name = ""] = parts;
  if (parts.length !== 3 || parts.some((part) => /^\.{0,2}$/.test(part))) {
    throw refuse(`it must have the form ${PREFIX}RUN/KIND/NAME, with no part empty, "." or ".."`);
  }
  const kind = kindOf(middle);
  if (!kind) throw refuse(`its kind must be one of ${KINDS.join(", ")}`);
  return { training_run_id, kind, name };
}
