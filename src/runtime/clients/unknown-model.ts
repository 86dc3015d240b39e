import { reword, TinkerError } from "../errors.js";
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
