import type { Numbers } from "../generated/client.js";
import type { ModelInput } from "../runtime/tokenizer/model-input.js";
import type { ModelInputLike } from "../runtime/wire/model-input.js";
import type { ChatMessage, ChatTools } from "./message-types.js";

/** How a model family writes a conversation. `template` uses the model's own chat template. Releases add names. */
export type ChatFormat =
  | "inkling"
  | "inkling2"
  | "kimi_k26"
  | "kimi_k31"
  | "glm5_3"
  | "deepseek_v4_1"
  | "qwen3_8"
  | "qwen3_6"
  | "qwen3_5"
  | "qwen3"
  | "qwen3_disable_thinking"
  | "qwen3_instruct"
  | "gpt_oss_no_sysprompt"
  | "gpt_oss_medium_reasoning"
  | "nemotron3_5"
  | "nemotron3"
  | "llama3"
  | "deepseekv3"
  | "deepseekv3_thinking"
  | "role_colon"
  | "template";

/** Tokens with one loss weight each, not yet shifted into inputs and targets. */
export interface TrainingExample {
  /** The prompt and the reply. */
  model_input: ModelInput;
  /** 1 for each token that is trained, else 0. An image counts as its `expected_tokens`. */
  weights: number[];
}

/** An example whose size is known before its tokens are put together. */
export interface ExamplePlan {
  length: number;
  /** The number of tokens that have a weight. */
  trained: number;
  /** No token before this position has a weight. */
  firstTrained: number;
  /** The example in typed arrays. The tokens of its text chunks are `Int32Array`s. */
  build(): { model_input: ModelInputLike; weights: Uint8Array };
}

/** What a model said. */
export interface ParsedReply {
  /** Ready to append to the conversation. Call ids are `call_0`, `call_1` and so on within this message. */
  message: {
    role: "assistant";
    content: string;
    reasoning_content?: string;
    tool_calls?: { id: string; type: "function"; function: { name: string; arguments: string } }[];
  };
  /** `truncated` if the tokens end before the reply does, else `malformed` if anything is `unparsed`. */
  status: "complete" | "truncated" | "malformed";
  /** Markup that could not be read, such as a call with broken JSON. It is left out of `message`. */
  unparsed: string[];
}

/** Settings for `createRenderer`. A format refuses a value that it cannot honour, and lists those that it accepts. */
export interface RendererOptions {
  /** Whether the model reasons before it answers. Defaults to the format's usual mode. */
  thinking?: boolean | undefined;
  /** How much the model reasons: a name such as `"low"`, or a number where the model takes one. */
  effort?: string | number | undefined;
  /**
   * How earlier replies are written. `template` (the default) follows the model's chat template. `keep` writes them as
   * they were generated, so a conversation is one training example. `drop` leaves out the reasoning before the last
   * user message, in `glm5_3` and `qwen3_8`, whose templates keep it by default.
   */
  history?: "template" | "keep" | "drop" | undefined;
  /** The base model. Models that share a format differ in details, such as whether they take images. */
  model?: string | undefined;
  /** The day, as `YYYY-MM-DD`, for formats that print one. Defaults to the day the renderer is created. */
  date?: string | undefined;
  /** For `template` only: Jinja source to use in place of the tokenizer's. */
  template?: string | undefined;
  /** For `template` only: more variables for it, such as `{ enable_thinking: false }`. */
  variables?: Readonly<Record<string, unknown>> | undefined;
}

/** The tools of a conversation. */
export interface ToolOptions {
  /** The functions that the model may call. */
  tools?: ChatTools | undefined;
}

/** Turns messages into tokens and back, for one format and tokenizer. */
export interface Renderer {
  /** What ends a reply, for `sampling_params.stop`. */
  readonly stop: number[] | string[];
  /** The input from which a model writes the next assistant message. */
  prompt(messages: readonly ChatMessage[], options?: ToolOptions): ModelInput;
  /**
   * Examples that train the `last` message (the default) or `all` of the assistant's. A reply that the format
   * rewrites in later prompts needs an example of its own, unless `history` is `keep`.
   */
  examples(
    messages: readonly ChatMessage[],
    options?: ToolOptions & {
      /** Defaults to `last`. The training loops pass `all` unless they are told otherwise. */
      trainOn?: "last" | "all" | undefined;
    },
  ): TrainingExample[];
  /** Reads sampled tokens, stop token included. Formats that write arguments as bare text get their types from `tools`. */
  parse(tokens: Numbers, options?: ToolOptions): ParsedReply;
  /** @internal The id of each marker. The same text in any other tokens was typed in a message. */
  readonly markers?: ReadonlyMap<string, number>;
}
