import { hasStatus, reword, TinkerError } from "../errors.js";
import { serverWords } from "../http/failure.js";
import { isLost } from "../session/lost.js";

const UNKNOWN = /(invalid|unknown|unsupported|no such).{0,12}model|model.*not (found|supported|available|exist)/i;

/** Throws an error again. A server that refuses a base model need not say which it was, or where the others are listed. */
export const aboutModel =
  (name: string | null | undefined) =>
  (error: unknown): never => {
    if (!name || !(error instanceof TinkerError) || isLost(error) || !UNKNOWN.test(serverWords(error.data)))
      throw error;
    const hint = "`tinkex model list` and rest.getServerCapabilities() give the models on offer.";
    throw reword(error, `${error.problem} The base model was ${JSON.stringify(name)}.`, { hint, param: "base_model" });
  };

/** Throws an error again. SkyRL fails on a seed of 2^32 - 1 with an overflow that does not mention the seed. */
export const aboutSeed =
  (seed: number | null | undefined, param: string) =>
  (error: unknown): never => {
    const failed = hasStatus(error, 400, 422) || (error instanceof TinkerError && error.code === "request_failed");
    if (!failed || (seed ?? 0) < 2 ** 31 || isLost(error) || error.hint) throw error;
    throw reword(error, error.problem, { hint: `Some servers fail on large seeds. Try a ${param} below 2^31.` });
  };
