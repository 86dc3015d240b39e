import { ModelInput, type SamplingClient, type Schemas, TinkerError } from "../index.js";
import type { History } from "./history.js";
import { toMessages } from "./messages.js";
import { renderPrompt, renderReply, toTools } from "./prompt.js";
import { readReply } from "./reply.js";
import { toCallOptions, toSamplingParams, warningsFor } from "./settings.js";
import type { Call, Codec, Message, ReplyPart, Result } from "./types.js";

/** One call of the model: exactly what it read, and exactly what it wrote. */
export interface RecordedTurn {
  /** The ids that were sent. */
  prompt: ModelInput;
  /** As the server gave it, stop token included. */
  sequence: Schemas["SampledSequence"];
}

/** All that a model is made of. */
export interface Setup extends Codec {
  sampler: SamplingClient;
  modelId: string;
  maxOutputTokens: number;
  episode?: { turns: RecordedTurn[]; history: History };
}

/**
 * Samples one reply. A failure stays a `TinkerError`: the sampler has already retried it for as long as makes sense,
 * and the AI SDK would pay for more samples after an `APICallError`.
 */
export async function generate(setup: Setup, call: Call): Promise<Result & { content: ReplyPart[] }> {
  const { sampler, renderer, episode } = setup;
  const history = episode?.history;
  const tools = toTools(call);
  const {
    head,
    reply: lead,
    warning,
  } = renderPrompt(renderer, toMessages(call, history?.written), tools, call.toolChoice);
  // This throws for a template whose calls cannot be read, which is better found out before a sample is paid for.
  renderer.parse([], { tools });
  const sent = history?.restore(head) ?? head;
  const prompt = ModelInput.fromTokens([...sent, ...lead]);

  const sampling_params = toSamplingParams(call, setup, setup.maxOutputTokens);
  const { sequences, prompt_cache_hit_tokens } = await sampler.sample({ prompt, sampling_params }, toCallOptions(call));
  const [sequence] = sequences;
  if (!sequence) {
    throw new TinkerError("The server answered a sample with no sequence.", {
      code: "invalid_response",
      category: "server",
    });
  }
  const tokens = [...lead, ...sequence.tokens];
  const reply = readReply(setup, tokens, sequence.stop_reason, call, tools);

  episode?.turns.push({ prompt, sequence });
  if (history) {
    for (const part of reply.content) if (part.type === "tool-call") history.written.set(part.toolCallId, part.input);
    const continued = toMessages({ ...call, prompt: [...call.prompt, asHistory(reply.content)] }, history.written);
    history.add(head, sent, tokens, reply.content.length > 0 ? renderReply(renderer, continued, tools) : undefined);
  }

  const total = sent.length + lead.length;
  const cacheRead = prompt_cache_hit_tokens ?? 0;
  return {
    ...reply,
    usage: {
      inputTokens: { total, noCache: total - cacheRead, cacheRead, cacheWrite: undefined },
      outputTokens: { total: sequence.tokens.length, text: undefined, reasoning: undefined },
    },
    response: { modelId: setup.modelId, ...(sequence.sequence_id && { id: sequence.sequence_id }) },
    warnings: [...warningsFor(call), ...(warning ? [warning] : [])],
  };
}

/** A reply as the AI SDK sends it back in the next step. */
const asHistory = (parts: ReplyPart[]): Message => ({
  role: "assistant",
  content: parts.map(({ providerMetadata: _, ...part }) =>
    part.type === "tool-call" ? { ...part, input: JSON.parse(part.input) } : part,
  ),
});
