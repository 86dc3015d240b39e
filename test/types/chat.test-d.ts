import type OpenAI from "openai";
import type { Chat, ChatCompletion, ChatMessage, ChatParams, ChatTool, ChatToolCall, Renderer } from "tinkex/chat";
import type { Episode } from "tinkex/train";
import { expectTypeOf, test } from "vitest";

test("messages and tools typed by the openai package are assignable", () => {
  expectTypeOf<OpenAI.ChatCompletionMessageParam>().toExtend<ChatMessage>();
  expectTypeOf<OpenAI.ChatCompletionMessage>().toExtend<ChatMessage>();
  expectTypeOf<OpenAI.ChatCompletionMessageFunctionToolCall>().toExtend<ChatToolCall>();
  expectTypeOf<OpenAI.ChatCompletionFunctionTool>().toExtend<ChatTool>();
  type Request = { messages: OpenAI.ChatCompletionMessageParam[]; tools: OpenAI.ChatCompletionTool[] };
  expectTypeOf<Request>().toExtend<ChatParams>();
  expectTypeOf<[Request["messages"], Pick<Request, "tools">]>().toExtend<Parameters<Renderer["prompt"]>>();
});

test("a reply can be appended to either kind of list, and a chat is an episode", () => {
  expectTypeOf<ChatCompletion["message"]>().toExtend<ChatMessage>();
  expectTypeOf<ChatCompletion["message"]>().toExtend<OpenAI.ChatCompletionMessageParam>();
  expectTypeOf<Chat>().toExtend<Episode>();
});
