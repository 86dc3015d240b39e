import { TinkerError } from "../../core/errors.js";

/** The params that are a remedy, as a program passes them. */
const IN_CODE = { overwrite: "overwrite: true", base_model: "base_model" };

export type Spellings = Record<keyof typeof IN_CODE, string>;

/** A refusal that one more param would lift. The command line has its own name for that param. */
export class NeedsParam extends TinkerError {
  readonly #words: (spellings: Spellings) => string;

  constructor(code: "file" | "validation", words: (spellings: Spellings) => string) {
    super(words(IN_CODE), { code, category: "user" });
    this.#words = words;
  }

  messageWith(spellings: Spellings): string {
    return this.#words(spellings);
  }
}
