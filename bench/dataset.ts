// Shows that memory does not grow with a dataset's text: loads generated files, each in a process of its own.
//   npx tsx bench/dataset.ts [MEGABYTES...]     100 and 1000 by default. Needs twice that much room in TMPDIR.
import { execFile } from "node:child_process";
import { appendFile, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { loadDataset } from "tinkex/train";

const ANSWER = 'A "quoted" word, a café and a line break.\n'.repeat(22);
const json = (i: number): string =>
  JSON.stringify({
    messages: [
      { role: "user", content: `Question ${i}?` },
      { role: "assistant", content: ANSWER },
    ],
  });

const KINDS = {
  "JSON Lines": { head: "", row: (i: number) => `${json(i)}\n`, tail: "" },
  "JSON array": { head: "[", row: (i: number) => `${i ? "," : ""}${json(i)}`, tail: "]" },
  CSV: {
    head: "prompt,completion\n",
    row: (i: number) => `Question ${i}?,"${ANSWER.replaceAll('"', '""')}"\n`,
    tail: "",
  },
};

async function generate(file: string, kind: (typeof KINDS)["CSV"], bytes: number, signal: AbortSignal): Promise<void> {
  await writeFile(file, kind.head);
  for (let [written, first] = [0, 0]; written < bytes; first += 1000) {
    signal.throwIfAborted();
    const block = Buffer.from(Array.from({ length: 1000 }, (_, i) => kind.row(first + i)).join(""));
    await appendFile(file, block);
    written += block.length;
  }
  await appendFile(file, kind.tail);
}

/** Loads a file, then reads rows from all over it, as a shuffled run does. */
async function measure(file: string): Promise<void> {
  const start = performance.now();
  await using dataset = await loadDataset(file);
  const seconds = (performance.now() - start) / 1000;
  for (let i = 0; i < 10_000; i++) {
    const index = (i * 1_000_003) % dataset.length;
    const [row] = await dataset.read([index]);
    if (row?.messages[0]?.content !== `Question ${index}?`) throw new Error(`Row ${index} came back wrong.`);
  }
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  const figures = {
    rows: dataset.length,
    "load (s)": Number(seconds.toFixed(1)),
    "CPU (s)": Number(((userCPUTime + systemCPUTime) / 1e6).toFixed(1)),
    "peak RSS (MB)": Math.round((maxRSS * 1024) / 1e6),
  };
  console.log(JSON.stringify(figures));
}

async function compare(sizes: number[]): Promise<void> {
  if (!sizes.every((size) => size > 0 && size <= 10_000)) throw new Error("Sizes are megabytes, up to 10000.");
  const stop = new AbortController();
  process.once("SIGINT", () => stop.abort());
  const directory = await mkdtemp(join(tmpdir(), "tinkex-bench-"));
  const file = join(directory, "data");
  const results: object[] = [];
  try {
    for (const [name, kind] of Object.entries(KINDS)) {
      for (const megabytes of sizes) {
        await generate(file, kind, megabytes * 1e6, stop.signal);
        const args = [...process.execArgv, import.meta.filename, "--measure", file];
        const { stdout } = await promisify(execFile)(process.execPath, args, { signal: stop.signal });
        results.push({ file: name, MB: megabytes, ...JSON.parse(stdout) });
      }
    }
  } finally {
    await rm(directory, { recursive: true });
  }
  console.table(results);
}

const { values, positionals } = parseArgs({ options: { measure: { type: "string" } }, allowPositionals: true });
await (values.measure ? measure(values.measure) : compare(positionals.length ? positionals.map(Number) : [100, 1000]));
