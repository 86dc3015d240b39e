import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../runtime/core/validation.js";

/**
 * Whether `input` is just what validating makes of the arguments that the model wrote: keys in another order, defaults
 * filled in and undeclared keys left out. Any other difference is an edit.
 */
export function isUnedited(written: unknown, input: unknown, schema: unknown): boolean {
  const { properties, items } = isRecord(schema) ? schema : {};
  if (Array.isArray(written) && Array.isArray(input)) {
    return written.length === input.length && written.every((item, i) => isUnedited(item, input[i], items));
  }
  if (!isRecord(written) || !isRecord(input) || !isRecord(properties)) return isDeepStrictEqual(written, input);

  return Object.keys({ ...written, ...input }).every((key) => {
    const declared = properties[key];
    if (input[key] === undefined) return written[key] === undefined || declared === undefined;
    if (written[key] !== undefined) return isUnedited(written[key], input[key], declared);
    return isRecord(declared) && isDeepStrictEqual(declared.default, input[key]);
  });
}
