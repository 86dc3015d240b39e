import { join } from "node:path";
import { parseConfig } from "./config.js";
import { failure } from "./failure.js";
import { parseFile } from "./parse-file.js";
import { createTokenizer } from "./pipeline.js";
import { parseTiktoken } from "./tiktoken.js";
import { parseTokenizerJson } from "./tokenizer-json.js";
import type { Tokenizer } from "./types.js";

/** The only files that are ever read or downloaded. All are data: code in a model's repository is never run. */
export const FILES = {
  config: "tokenizer_config.json",
  template: "chat_template.jinja",
  json: "tokenizer.json",
  tiktoken: "tiktoken.model",
};

/** Builds the tokenizer whose files are in a directory. `remedy` says what to do about a damaged file. */
export async function readTokenizer(directory: string, remedy: string): Promise<Tokenizer> {
  const read = <T>(file: string, parse: (text: string) => T): Promise<T | undefined> =>
    parseFile(join(directory, file), remedy, parse);
  const config = (await read(FILES.config, parseConfig)) ?? parseConfig("{}");
  const chatTemplate = (await read(FILES.template, parseTemplate)) ?? config.chatTemplate;
  const vocabulary =
    (await read(FILES.json, (text) => parseTokenizerJson(text, config))) ??
    (await read(FILES.tiktoken, (text) => parseTiktoken(text, config)));
  if (!vocabulary) {
    throw failure(
      `${directory} has neither ${FILES.json} nor ${FILES.tiktoken}. In Python, save_pretrained() of a fast tokenizer writes the first.`,
    );
  }
  return createTokenizer(vocabulary, { chatTemplate, specialTokens: config.specialTokens });
}

function parseTemplate(text: string): string {
  if (!/\{[{%]/.test(text)) throw new Error(text.trim() ? "it is not a Jinja template" : "it is empty");
  return text;
}
