import { tool } from "ai";
import { loadTokenizer, ModelInput } from "tinkex";
import { createLanguageModel, recordEpisode } from "tinkex/ai-sdk";
import { z } from "zod";
import { serviceFor } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

globalThis.AI_SDK_LOG_WARNINGS = false;

export const tiny = await loadTokenizer("tinkex/tiny");

export const tools = {
  add: tool({
    description: "Adds.",
    inputSchema: z.object({ a: z.number(), b: z.number() }),
    execute: async ({ a, b }) => a + b,
  }),
};

export const END = "<|im_end|>";
export const call = (args = '{"a": 1, "b": 2}', name = "add") =>
  `<tool_call>\n{"name": "${name}", "arguments": ${args}}\n</tool_call>`;

/**
 * Models on a server that gives these replies in turn, or asks a function of the prompt's text for each. A reply is text,
 * a list of ids, or `{ text, stop_reason, ...fields of the result }`.
 */
export async function replying(replies, options = {}, script = {}) {
  const tokenizer = options.tokenizer ?? tiny;
  const sent = () => server.to("asample").map(({ json }) => json);
  const prompts = () => sent().map(({ prompt }) => tokenizer.decode(ModelInput.toTokens(prompt)));
  const server = await scriptedServer({
    retrieve_future({ json }) {
      const index = sent().findIndex(({ seq_id }) => json.request_id === `p:${seq_id}`);
      const reply = Array.isArray(replies) ? replies[index] : replies(prompts()[index]);
      const { text, stop_reason = "stop", ...more } = reply.text === undefined ? { text: reply } : reply;
      const tokens = Array.isArray(text) ? text : tokenizer.encode(text, { addSpecialTokens: false });
      return { json: { sequences: [{ stop_reason, tokens, logprobs: tokens.map((_, i) => -i - 1) }], ...more } };
    },
    ...script,
  });
  const sampler = await serviceFor(server).service.createSamplingClient({ base_model: "tinkex/tiny" });
  const model = await createLanguageModel(sampler, options);
  return { server, sampler, model, sent, prompts, record: () => recordEpisode(sampler, options) };
}

/** For each turn after the first, whether its prompt begins with the whole of the turn before, id for id. */
export const extensions = (turns) =>
  turns.slice(1).map(({ prompt }, i) => {
    const tokens = ModelInput.toTokens(prompt);
    return [...ModelInput.toTokens(turns[i].prompt), ...turns[i].sequence.tokens].every((id, at) => id === tokens[at]);
  });
