import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { ADD, ANSWER, CALL, HELLO, recording, trainedTexts } from "./support.js";

const model = "any";

describe.each([false, true])("with stream: %s", (stream) => {
  test("a tool loop of openai's runTools becomes one datum", async () => {
    const { episode, sampler } = await recording([CALL, ANSWER]);
    const add = { ...ADD, parse: JSON.parse, function: ({ a, b }) => a + b };
    const runner = new OpenAI(episode.openai).chat.completions.runTools({
      model,
      stream,
      messages: HELLO,
      tools: [{ type: "function", function: add }],
    });
    expect(await runner.finalContent()).toBe("It is 5.");
    expect(sampler.lastPrompt()).toContain("<tool_response>\n5\n</tool_response>");
    expect(trainedTexts(episode)).toEqual([CALL + ANSWER]);
  });
});
