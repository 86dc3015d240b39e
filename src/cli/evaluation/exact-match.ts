// Scores a model without an agent: each row's last assistant message is the answer that the model must give.
import { isDeepStrictEqual } from "node:util";
import type { ChatMessage } from "../../chat/index.js";
import { invalid } from "../../runtime/core/errors.js";
import type { DatasetRow, Environment } from "../../train/index.js";
import type { ScoredEpisode } from "../agent/episodes.js";
import type { Context } from "../context.js";
import type { DataOptions, EpisodeOptions } from "../flags.js";
import { readRows } from "../training/rows.js";

/** What is compared. Reasoning and the ids of calls are not. */
interface Answer {
  text: string;
  calls?: { name: string | undefined; arguments: unknown }[];
}

function parseArguments(given: unknown): unknown {
  try {
    return typeof given === "string" ? JSON.parse(given) : given;
  } catch {
    // Arguments that are not JSON are compared as text.
    return given;
  }
}

function answerOf({ content, tool_calls }: ChatMessage): Answer {
  const parts =
    typeof content === "string" ? [content] : (content ?? []).map((part) => ("text" in part ? part.text : ""));
  const calls = tool_calls?.map(({ function: call }) => ({
    name: call?.name,
    arguments: parseArguments(call?.arguments),
  }));
  return { text: parts.join("").trim(), ...(calls?.length ? { calls } : {}) };
}

function splitRow(row: DatasetRow): { prompt: ChatMessage[]; answer: Answer } {
  const messages = "chosen" in row ? [...row.messages, ...row.chosen] : row.messages;
  const last = messages.findLastIndex(({ role }) => role === "assistant");
  if (last < 1) throw invalid("This row has no prompt with an answer to compare the model's with.");
  return { prompt: messages.slice(0, last), answer: answerOf(messages[last] as ChatMessage) };
}

/** The problems of a dataset, and how to play them. A problem is only its place and its answer, since it is saved. */
export async function exactMatch(
  context: Context,
  options: DataOptions & EpisodeOptions & { data: string[] },
): Promise<{ problems: unknown[]; environment: Environment<unknown, ScoredEpisode> }> {
  await using dataset = await readRows(context, options.data, options, splitRow);
  const cases = new Map<unknown, ReturnType<typeof splitRow> & Pick<DatasetRow, "tools">>();
  for await (const row of dataset) {
    const { prompt, answer } = splitRow(row);
    const problem = { row: cases.size + 1, answer: answer.calls ? answer : answer.text };
    cases.set(problem, { prompt, answer, ...(row.tools && { tools: row.tools }) });
  }
  const sampling_params = { max_tokens: options.maxTokens, temperature: options.temperature };
  return {
    problems: [...cases.keys()],
    environment: {
      concurrency: options.concurrency,
      failureReward: options.failureReward,
      rolloutTimeoutMs: options.timeout * 1000,
      async rollout(problem, { chat }) {
        const { prompt, tools, answer } = cases.get(problem) as NonNullable<ReturnType<typeof cases.get>>;
        const { message } = await chat.complete({ messages: prompt, tools, sampling_params });
        return { turns: chat.turns, score: { reward: Number(isDeepStrictEqual(answerOf(message), answer)) } };
      },
      reward: ({ score }) => score,
    },
  };
}
