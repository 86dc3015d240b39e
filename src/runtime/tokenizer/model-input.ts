import { invalid } from "../core/errors.js";
import { assertValid } from "../core/validation.js";
import {
  concat,
  type ModelInput as Data,
  fromAudio,
  fromImage,
  fromTokens,
  lengthOf,
  toTokens,
} from "../wire/model-input.js";
import { type EncodeOptions, type LoadTokenizerOptions, type Tokenizer, tokenizerFor } from "./index.js";

/** Whose tokenizer to use: that of a model by name, or that of a training or sampling client. */
export type TokenizerSource =
  | {
      /** A base model's name. */
      model: string;
      client?: undefined;
    }
  | {
      /** A training or sampling client. */
      client: { getTokenizer(options?: LoadTokenizerOptions): Promise<Tokenizer> };
      model?: undefined;
    };

async function fromText(text: string, options: TokenizerSource & EncodeOptions & LoadTokenizerOptions): Promise<Data> {
  assertValid({ type: ["string"] }, text, "text");
  const { model, client, signal, revision, onProgress, ...encoding } = options ?? {};
  if (!model === !client)
    throw invalid("ModelInput.fromText needs either { model } or { client }, to choose a tokenizer.");
  const loading = { signal, revision, onProgress };
  const tokenizer = await (client ? client.getTokenizer(loading) : tokenizerFor(model, loading));
  return fromTokens(tokenizer.encode(text, encoding));
}

/** What a model reads: plain data, with chunks of token ids, images and audio. */
export type ModelInput = Data;

/** Builds and reads model inputs. */
export const ModelInput = {
  /** An input of the given token ids. */
  fromTokens,
  /** An input of a text's tokens. No chat template is applied. */
  fromText,
  /** An input of one PNG or JPEG file, as bytes or base64. */
  fromImage,
  /** An input of one dMel audio tensor, as bytes or base64. */
  fromAudio,
  /** The given inputs, one after another. */
  concat,
  /** The length in tokens. It throws for an image without `expected_tokens`. */
  length: lengthOf,
  /** The token ids. It throws for an input with images or audio. */
  toTokens,
} as const;
