import type { Numbers } from "../../generated/client.js";
import { TinkerError, type TinkerErrorDetails } from "../core/errors.js";
import { fileParser } from "../core/text.js";
import type { TransferProgress } from "../http/download.js";

/** How `encode` treats markers, the added tokens such as `<|im_end|>` that stand outside the ordinary vocabulary. */
export interface EncodeOptions {
  /** Adds what the model expects around every text, such as Llama's `<|begin_of_text|>`. Defaults to true. */
  addSpecialTokens?: boolean | undefined;
  /** Encodes the special markers found in the text as ordinary text. */
  splitSpecialTokens?: boolean | undefined;
  /** Encodes markers as ordinary text, special or not: all of them, or those listed. */
  splitAddedTokens?: boolean | readonly string[] | undefined;
}

/** How `decode` treats markers. */
export interface DecodeOptions {
  /** Leaves out the special markers. */
  skipSpecialTokens?: boolean | undefined;
}

/** Turns text into a model's token ids and back. */
export interface Tokenizer {
  /** The ids of a text. No chat template is applied. */
  encode(text: string, options?: EncodeOptions): number[];
  /** The text of some ids. Ids outside the vocabulary are dropped, and a cut character becomes U+FFFD. */
  decode(ids: Numbers, options?: DecodeOptions): string;
  /** The added tokens (markers) by their text, special or not. */
  readonly addedTokens: ReadonlyMap<string, { id: number; special: boolean }>;
  /** The model's Jinja template, from `chat_template.jinja` or else `tokenizer_config.json`. */
  readonly chatTemplate: string | undefined;
  /** `bos_token`, `eos_token` and so on from `tokenizer_config.json`, as text. */
  readonly specialTokens: Readonly<Record<string, string>>;
}

/** The options of `loadTokenizer`. */
export interface LoadTokenizerOptions {
  /** Stops the wait, and the download too unless another caller is waiting for it. */
  signal?: AbortSignal | undefined;
  /** A branch, tag or full commit hash of the Hub repository. Defaults to `main`. */
  revision?: string | undefined;
  /** Called as files download, and never for cached ones. */
  onProgress?: ((progress: TransferProgress) => void) | undefined;
}

/** The signal and progress listener of one load, which several callers may share. */
export interface LoadContext {
  /** Aborts when the last caller has stopped waiting. */
  signal: AbortSignal;
  report: (progress: TransferProgress) => void;
}

/** A `tokenizer` error, in the `user` category unless the details say otherwise. */
export const failure = (problem: string, details?: Partial<TinkerErrorDetails>): TinkerError =>
  new TinkerError(problem, { code: "tokenizer", category: "user", ...details });

export const parseFile = fileParser({ unreadable: "tokenizer", damaged: "tokenizer" });

/** The local server's model, whose tokenizer is built in. */
export const TINY_MODEL = "tinkex/tiny";
