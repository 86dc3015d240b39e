// These tests download from the Hugging Face Hub and install the engine, so they use the real home's caches.
import { randomUUID } from "node:crypto";
import { mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadTokenizer } from "tinkex";
import { afterAll, inject } from "vitest";
import { readSettings } from "../../src/runtime/tokenizer/hub/client.js";
import { condaEnvironment, TORCH } from "../interop/oracles.js";

export const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct";

export const root = realpathSync(mkdtempSync(join(tmpdir(), "tinkex-real-")));
afterAll(() => rmSync(root, { recursive: true, force: true }));

export const fresh = () => join(root, randomUUID());

const hostEnv = inject("hostEnv");
delete process.env.HF_ENDPOINT;
for (const [name, value] of Object.entries(hostEnv)) {
  if (/^(HOME$|HF_|XDG_CACHE_HOME$)|_PROXY$/i.test(name)) process.env[name] = value;
}

const [oracle, tools] = [await condaEnvironment("export", TORCH), await condaEnvironment("uv", ["uv", "python=3.12"])];
process.env.PATH = `${process.env.PATH}:${tools.bin("")}`;

/** Runs a task of reference.py. */
export async function torch(task, job) {
  const file = fresh();
  writeFileSync(file, JSON.stringify({ task, ...job }));
  return JSON.parse((await oracle.run("python", ["-B", join(import.meta.dirname, "reference.py"), file])).stdout);
}

/** The folder in the Hub's cache that holds a repository's files. */
export function snapshotOf(id) {
  const folder = join(readSettings(process.env).cache, `models--${id.replace("/", "--")}`, "snapshots");
  return join(folder, readdirSync(folder)[0]);
}

/** The folders of small random models, with SmolLM2's tokenizer. They start in seconds and train in milliseconds. */
export async function smallModels() {
  await loadTokenizer(SMOLLM);
  await torch("build", { folder: root, tokenizer: snapshotOf(SMOLLM) });
  return { llama: join(root, "llama"), qwen3: join(root, "qwen3") };
}
