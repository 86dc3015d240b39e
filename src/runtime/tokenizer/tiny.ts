import { BYTE_CHARACTERS, byteLevelStages } from "./byte-level.js";
import { createTokenizer } from "./pipeline.js";
import type { Tokenizer } from "./types.js";

const SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];
const PLAIN = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"];

const CHAT_TEMPLATE = String.raw`{%- for message in messages -%}
{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}
{{ '<|im_start|>assistant\n' }}
{%- endif -%}`;

/** The tokenizer of `tinkex/tiny`: each byte is its own id, and Qwen3's chat markers follow from 256. */
export function tinyTokenizer(): Tokenizer {
  const markers = [...SPECIAL, ...PLAIN].map((content, i) => ({ id: 256 + i, content, special: i < SPECIAL.length }));
  // With nothing to merge, any split gives the same ids. This one keeps every word short.
  const stages = byteLevelStages(BYTE_CHARACTERS, String.raw`[\s\S]{1,64}`);
  const specialTokens = { eos_token: "<|im_end|>", pad_token: "<|endoftext|>" };
  return createTokenizer({ stages, markers }, { chatTemplate: CHAT_TEMPLATE, specialTokens });
}
