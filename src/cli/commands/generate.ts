import { ChatSession } from "../../chat/conversation/chat.js";
import { resolveRendering } from "../../chat/conversation/setup.js";
import type { ChatFormat, ChatMessage, ParsedReply } from "../../chat/index.js";
import { ModelInput, type SampleResponse, type SamplingClient } from "../../index.js";
import { messageOf, reword, TinkerError } from "../../runtime/core/errors.js";
import { parseTinkerPath } from "../../runtime/rest/path.js";
import { withService } from "../clients.js";
import type { Context } from "../context.js";
import { UsageError } from "../errors.js";
import { localTokenizer, suggestTokenizerFlag } from "../tokenizer.js";

export interface SampleOptions {
  model: string;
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

const UNLOAD_TIMEOUT_MS = 5000;

export const generate = (context: Context, prompt: string, options: SampleOptions): Promise<Generated[]> =>
  withService(context, async (service) => {
    const { model } = options;
    const call = { signal: context.io.signal };
    const drawFrom = (sampler: SamplingClient): Promise<Generated[]> => draw(context, sampler, prompt, options);
    context.progress.update(`Loading ${model}`);
    if (!model.startsWith("tinker://"))
      return drawFrom(await service.createSamplingClient({ base_model: model }, call));
    if (parseTinkerPath(model).kind === "sampler_weights") {
      const sampler = await service.createSamplingClient({ model_path: model }, call);
      return drawFrom(sampler).catch((error: unknown) => suggestTrainingState(context, error, model));
    }
    // Only sampler weights can be sampled as they are. The other kinds are loaded into a new run first.
    const training = await service.createTrainingClientFromState({ path: model, optimizer: false }, call);
    try {
      return await drawFrom(await training.saveWeightsAndGetSamplingClient({}, call));
    } finally {
      // SkyRL cannot finish a session, so the model would hold one of its few adapter slots. This runs after Ctrl-C too.
      await training
        .unload({ signal: AbortSignal.timeout(UNLOAD_TIMEOUT_MS) })
        .catch((error: unknown) => context.note(`warning: Could not unload ${training.modelId}. ${messageOf(error)}`));
    }
  });

/** On SkyRL a sampler path works only while its model is loaded, but a training checkpoint can be loaded at any time. */
function suggestTrainingState(context: Context, error: unknown, path: string): never {
  if (!(error instanceof TinkerError) || error.reason !== "model_lost") throw error;
  const run = parseTinkerPath(path).training_run_id;
  const list = context.commandLine("checkpoint list", "--run-id", run);
  throw reword(error, error.problem, {
    hint: `Give --model a training checkpoint instead, tinker://${run}/weights/NAME, which can be loaded at any time. To see them, run: ${list}`,
  });
}

async function draw(
  context: Context,
  sampler: SamplingClient,
  prompt: string,
  options: SampleOptions,
): Promise<Generated[]> {
  const { system, numSamples: num_samples, maxTokens, temperature, topP, topK, seed, stop } = options;
  const call = { signal: context.io.signal };
  const model = await sampler.getBaseModel(call);
  const tokenizer =
    (await localTokenizer(context, { model, tokenizer: options.tokenizer })) ??
    (await sampler.getTokenizer({ ...call, onProgress: context.progress.transfer }).catch(suggestTokenizerFlag));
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
      throw fromFlag && isFormatError(error) ? new UsageError(error.message) : error;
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
