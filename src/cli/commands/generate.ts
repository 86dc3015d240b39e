import { ChatSession } from "../../chat/conversation/chat.js";
import { resolveRendering } from "../../chat/conversation/setup.js";
import type { ChatFormat, ChatMessage, ParsedReply } from "../../chat/index.js";
import { ModelInput, type SampleResponse, type SamplingClient } from "../../index.js";
import { TinkerError } from "../../runtime/core/errors.js";
import { samplerTokenizer, withNamedSampler } from "../clients.js";
import type { Context } from "../context.js";
import { throwAsUsage } from "../errors.js";

export interface SampleOptions {
  model: string;
  local?: boolean;
  tokenizer?: string;
  chat?: boolean;
  system?: string;
  chatFormat?: ChatFormat;
  thinking?: boolean;
  effort?: string | number;
  numSamples: number;
  maxTokens: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  seed?: number;
  stop?: string[];
}

export type Generated = SampleResponse["sequences"][number] & { text: string } & Partial<ParsedReply>;

export const generate = (context: Context, prompt: string, options: SampleOptions): Promise<Generated[]> =>
  withNamedSampler(context, options, (sampler) => draw(context, sampler, prompt, options));

async function draw(
  context: Context,
  sampler: SamplingClient,
  prompt: string,
  options: SampleOptions,
): Promise<Generated[]> {
  const { system, numSamples: num_samples, maxTokens, temperature, topP, topK, seed, stop } = options;
  const call = { signal: context.io.signal };
  const tokenizer = await samplerTokenizer(context, sampler, options.tokenizer);
  context.progress.clear();
  context.progress.update("Sampling");
  const sampling_params = { max_tokens: maxTokens, temperature, top_p: topP, top_k: topK, seed, stop };
  if (!options.chat) {
    const input = ModelInput.fromTokens(tokenizer.encode(prompt));
    const { sequences } = await sampler.sample({ prompt: input, num_samples, sampling_params }, call);
    return sequences.map((sequence) => ({
      ...sequence,
      text: tokenizer.decode(sequence.tokens, { skipSpecialTokens: true }),
    }));
  }

  const { chatFormat: format, thinking, effort } = options;
  const rendering = await resolveRendering(sampler, { format, thinking, effort, tokenizer, ...call }).catch(
    (error: unknown) => {
      const fromFlag = format !== undefined || thinking !== undefined || effort !== undefined;
      if (fromFlag && isFormatError(error)) throwAsUsage(error);
      throw error;
    },
  );
  const messages: ChatMessage[] = [{ role: "user", content: prompt }];
  if (system !== undefined) messages.unshift({ role: "system", content: system });
  const chat = new ChatSession({ sampler, ...rendering });
  const replies = await chat.completeMany({ messages, sampling_params }, num_samples, call);
  return replies.map(({ turn, message, status, unparsed }) => ({
    ...turn.sequence,
    ...{ text: message.content, message, status, unparsed },
  }));
}

const isFormatError = (error: unknown): error is TinkerError =>
  error instanceof TinkerError && (error.code === "validation" || error.code === "tokenizer");
