import type { CallOptions, Schema } from "../../generated/client.js";
import { invalid } from "../errors.js";
import { captureOptions } from "../params.js";

/** Checks options that consist of a signal, one callback and perhaps some `data`. */
export function checkOptions<Options extends Pick<CallOptions, "signal">>(
  options: Options,
  callback: keyof Options & string,
  data: Record<string, Schema> = {},
): void {
  const given = captureOptions(options, { type: ["object"], properties: { signal: {}, [callback]: {}, ...data } });
  if (given[callback] !== undefined && typeof given[callback] !== "function") {
    throw invalid(`options.${callback} has to be a function.`);
  }
}
