import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, sep } from "node:path";
import { loadDataset } from "tinkex/train";
import { onTestFinished } from "vitest";

export const user = (content) => ({ role: "user", content });
export const assistant = (content) => ({ role: "assistant", content });
export const system = (content) => ({ role: "system", content });
export const turn = (prompt, reply) => ({ messages: [user(prompt), assistant(reply)] });

export function folder() {
  const directory = mkdtempSync(join(tmpdir(), "tinkex-data-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

export function save(name, content) {
  const file = join(folder(), name);
  writeFileSync(file, content);
  return file;
}

export async function rowsOf(source, options) {
  await using dataset = await loadDataset(source, options);
  const rows = [];
  for await (const row of dataset) rows.push(row);
  return rows;
}

/** Text without the temporary folder. */
export const short = (text) =>
  text.replaceAll(join(tmpdir(), "tinkex-data-"), "\0").replace(RegExp(`\0.{6}\\${sep}`, "g"), "");

/** The message with which a source is refused. */
export async function refusal(source, options, code = "validation") {
  const error = await loadDataset(source, options).catch((error) => error);
  if (error.code !== code) throw new Error("It was not refused.", { cause: error });
  return short(error.message);
}
