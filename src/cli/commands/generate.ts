import {
  type ChatFormat,
  type ChatMessage,
  createRenderer,
  formatForModel,
  type ParsedReply,
} from "../../chat/index.js";
import type { CallOptions, SampleResponse, SamplingClient, ServiceClient } from "../../index.js";
import { parseTinkerPath } from "../../runtime/clients/rest/path.js";
import { withService } from "../clients.js";
import type { Context } from "../context.js";
import { asUsage } from "../parse.js";

export interface SampleOptions {
  model: string;
  chat?: boolean;
  system?: string;
  chatFormat?: ChatFormat;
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
  withService(context, async (service) => {
    context.progress.update(`Loading ${options.model}`);
    return draw(context, await openSampler(service, options.model, { signal: context.io.signal }), prompt, options);
  });

async function openSampler(service: ServiceClient, model: string, call: CallOptions): Promise<SamplingClient> {
  if (!model.startsWith("tinker://")) return service.createSamplingClient({ base_model: model }, call);
  if (parseTinkerPath(model).kind === "sampler_weights")
    return service.createSamplingClient({ model_path: model }, call);
  // Only sampler weights can be sampled as they are. The other kinds are loaded into a new run first.
  const training = await service.createTrainingClientFromState({ path: model, optimizer: false }, call);
  return training.saveWeightsAndGetSamplingClient({}, call);
}

async function draw(
  context: Context,
  sampler: SamplingClient,
  prompt: string,
  options: SampleOptions,
): Promise<Generated[]> {
  const { system, numSamples: num_samples, maxTokens, temperature, topP, topK, seed, stop } = options;
  const call = { signal: context.io.signal };
  const tokenizer = await sampler.getTokenizer({
    ...call,
    onProgress: context.progress.transfer,
  });
  context.progress.clear();
  context.progress.update("Sampling");
  const sampling_params = { max_tokens: maxTokens, temperature, top_p: topP, top_k: topK, seed, stop };
  if (!options.chat) return (await sampler.sample({ prompt, num_samples, sampling_params }, call)).sequences;

  const format = options.chatFormat ?? formatForModel(await sampler.getBaseModel(call));
  const render = () => createRenderer(format, tokenizer);
  const renderer = options.chatFormat === undefined ? render() : asUsage(render);
  const messages: ChatMessage[] = [{ role: "user", content: prompt }];
  if (system !== undefined) messages.unshift({ role: "system", content: system });
  const { sequences } = await sampler.sample(
    { prompt: renderer.prompt(messages), num_samples, sampling_params: { ...sampling_params, stop: renderer.stop } },
    call,
  );
  return sequences.map((sequence) => {
    const reply = renderer.parse(sequence.tokens);
    return { ...sequence, text: reply.message.content, ...reply };
  });
}
