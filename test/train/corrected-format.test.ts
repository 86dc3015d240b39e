import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { trainSupervised } from "tinkex/train";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch.js";
import { abortingAt, conversations, recordOf, trainingSetup } from "./support.js";

/** Stops a run, edits what it recorded of its data's tokens, and returns the error of its resume. */
async function resumeAfter(edit, chat) {
  const params = { ...(await trainingSetup()).params, data: conversations, chat };
  await expect(trainSupervised(...abortingAt(1, params))).rejects.toThrow("enough");
  const record = recordOf(params.directory);
  record.state.rendered = edit(record.state.rendered);
  writeFileSync(join(params.directory, "run.json"), JSON.stringify(record));
  return { params, path: record.checkpoint.path, error: await trainSupervised(params).catch((error) => error) };
}

const fromEarlierRelease = ({ maxLength, tokens }) => ({ maxLength, tokens: tokens + 1 });

test("a run whose format has been corrected is told so, and can go on from its checkpoint", async () => {
  const { params, path, error } = await resumeAfter(fromEarlierRelease);
  expect(error.problem).toMatch(/earlier release of tinkex.* a line break at the start of a message/);
  expect(error.hint).toContain(path);
  const next = await trainSupervised({ ...params, lora: undefined, from: path, directory: scratch() });
  expect(next.status).toBe("finished");
});

test.each([
  ["began with this release", (rendered) => ({ ...rendered, tokens: rendered.tokens + 1 }), undefined],
  ["has a format without corrections", fromEarlierRelease, { format: "role_colon" }],
])("a run that %s blames the tokenizer for a new token count", async (_, edit, chat) => {
  const { path, error } = await resumeAfter(edit, chat);
  expect(error.problem).toContain("The tokenizer or its chat template has changed.");
  expect(error.hint).toContain(path);
});
