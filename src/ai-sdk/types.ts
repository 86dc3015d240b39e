// These come from `ai`, because a strict package manager does not let us see the `@ai-sdk/provider` that it depends on.
import type { LanguageModel } from "ai";

export type Model = Extract<LanguageModel, { specificationVersion: "v3" }>;
export type Call = Parameters<Model["doGenerate"]>[0];
export type Result = Awaited<ReturnType<Model["doGenerate"]>>;
export type StreamPart =
  Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;
export type Warning = Result["warnings"][number];
export type Message = Call["prompt"][number];

/** What a reply of ours can hold. */
export type ReplyPart = Extract<Result["content"][number], { type: "text" | "reasoning" | "tool-call" }>;
