// Agent frameworks, unmodified, against the gateway. `recording` makes `fetch` refuse every other address.
import { beforeAll, describe, expect, test } from "vitest";
import { ADD, ANSWER, CALL, recording, trainedTexts } from "../gateway/support.js";
import { npmPackages, OFFLINE_ENV } from "./oracles.js";

const PACKAGES = [
  ...["@openai/agents@0.20.0", "zod@4.6.7"],
  ...["langchain@1.6.7", "@langchain/core@1.5.1", "@langchain/openai@1.5.8", "@langchain/anthropic@1.6.6"],
  ...["@mastra/core@1.85.0", "@ai-sdk/openai@3.0.141", "@ai-sdk/anthropic@3.0.146"],
];
const { name, description } = ADD;
const [instructions, question, model] = ["Be brief.", "What is 2 + 3?", "policy"];

let load;
let schema;
beforeAll(async () => {
  Object.assign(process.env, OFFLINE_ENV);
  ({ load } = await npmPackages("agents", PACKAGES));
  const { z } = await load("zod");
  schema = z.object({ a: z.number(), b: z.number() });
});

const agentsSdk =
  (useResponses, settings = { model }) =>
  async (episode, stream) => {
    const { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } = await load("@openai/agents");
    setTracingDisabled(true);
    const add = tool({ name, description, parameters: schema, execute: ({ a, b }) => a + b });
    const modelProvider = new OpenAIProvider({ ...episode.openai, useResponses });
    const runner = new Runner({ modelProvider, tracingDisabled: true });
    const result = await runner.run(new Agent({ name: "adder", instructions, tools: [add], ...settings }), question, {
      stream,
    });
    if (stream) for await (const _ of result);
    return result.finalOutput;
  };

const langChain = (createModel) => async (episode, streaming) => {
  const { createAgent, tool } = await load("langchain");
  const chat = await createModel(episode, streaming);
  // While streaming, LangChain would download a token table to estimate the usage.
  Object.getPrototypeOf(Object.getPrototypeOf(chat)).getNumTokens = async () => 0;
  const add = tool(({ a, b }) => String(a + b), { name, description, schema });
  const agent = createAgent({ model: chat, tools: [add], systemPrompt: instructions });
  return (await agent.invoke({ messages: [{ role: "user", content: question }] })).messages.at(-1).text;
};
const chatOpenAI =
  (useResponsesApi) =>
  async ({ openai: { baseURL, apiKey } }, streaming) => {
    const { ChatOpenAI } = await load("@langchain/openai");
    return new ChatOpenAI({ model, apiKey, configuration: { baseURL }, useResponsesApi, streaming });
  };
async function chatAnthropic({ anthropic: { baseURL, apiKey } }, streaming) {
  const { ChatAnthropic } = await load("@langchain/anthropic");
  return new ChatAnthropic({ model, apiKey, anthropicApiUrl: baseURL, streaming });
}

const mastra = (provider, createModel) => async (episode, stream) => {
  const [{ Agent }, { createTool }] = [await load("@mastra/core/agent"), await load("@mastra/core/tools")];
  const add = createTool({ id: name, description, inputSchema: schema, execute: async ({ a, b }) => a + b });
  // Both of the AI SDK's providers want a URL that ends in /v1.
  const language = createModel(await load(provider), episode.openai);
  const agent = new Agent({ id: "adder", name: "adder", instructions, model: language, tools: { add } });
  return (await (stream ? agent.stream(question) : agent.generate(question))).text;
};

describe.each([false, true])("with stream: %s", (stream) => {
  test.each([
    ["the Agents SDK on Responses", agentsSdk(true)],
    ["the Agents SDK on Chat Completions", agentsSdk(false)],
    ["LangChain on Chat Completions", langChain(chatOpenAI(false))],
    ["LangChain on Responses", langChain(chatOpenAI(true))],
    ["LangChain on Messages", langChain(chatAnthropic)],
    ["Mastra on Chat Completions", mastra("@ai-sdk/openai", (sdk, to) => sdk.createOpenAI(to).chat(model))],
    ["Mastra on Responses", mastra("@ai-sdk/openai", (sdk, to) => sdk.createOpenAI(to)(model))],
    ["Mastra on Messages", mastra("@ai-sdk/anthropic", (sdk, to) => sdk.createAnthropic(to)(model))],
  ])("a two-turn tool loop of %s becomes one datum", async (_, run) => {
    const errors = [];
    const { episode, sampler } = await recording([CALL, ANSWER], { onError: (error) => errors.push(error) });
    expect(await run(episode, stream)).toBe("It is 5.");
    expect(errors).toEqual([]);
    expect(sampler.lastPrompt()).toMatch(/Be brief\..*What is 2 \+ 3\?.*<tool_response>\n5\n/s);
    expect(trainedTexts(episode)).toEqual([CALL + ANSWER]);
  });
});

test("the Agents SDK's default model turns reasoning off, and is one datum in a format that keeps replies", async () => {
  const replies = [CALL, ANSWER].map((reply) => reply.split("</think>\n\n")[1]);
  const { episode, sampler } = await recording([...replies], { history: "keep" });
  expect(await agentsSdk(true, {})(episode, false)).toBe("It is 5.");
  expect(sampler.lastPrompt()).toMatch(/<think>\n\n<\/think>\n\n$/);
  expect(trainedTexts(episode)).toEqual([replies.join("")]);
});
