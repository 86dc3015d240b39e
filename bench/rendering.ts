// Measures the path from a chat file to datums with Qwen3's vocabulary, against the native `tokenizers` package.
// The arguments are datasets, which are repeated to make a file of 50 MB. Without any, only long rows are measured.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadDataset } from "tinkex/train";
import { header, installNative, median, NATIVE, plain, row, VOCABULARY } from "./support.js";

const FILE_BYTES = 50e6;
const RUNS = Number(process.env.RUNS ?? 3);

interface Measurement {
  tokens: number;
  seconds: number;
  stallMs: number;
  megabytes: number;
}

const folder = mkdtempSync(join(tmpdir(), "tinkex-bench-"));
const program = await plain("programs/render-dataset.ts");
const save = (lines: string[]): void => writeFileSync(join(folder, "chat.jsonl"), lines.join("\n"));

/** The medians of several fresh processes. */
function measure(work: string): Measurement {
  const env = { ...process.env, TOKENIZERS_PARALLELISM: "false" };
  const runs: Measurement[] = Array.from({ length: RUNS }, () =>
    JSON.parse(execFileSync(process.execPath, [program, work, folder, VOCABULARY], { env }).toString()),
  );
  const of = (key: keyof Measurement): number => median(runs.map((run) => run[key]));
  return { tokens: of("tokens"), seconds: of("seconds"), stallMs: of("stallMs"), megabytes: of("megabytes") };
}

async function compareWithNative(files: string[]): Promise<void> {
  const distinct: string[] = [];
  for (const file of files) {
    const dataset = await loadDataset(file);
    for await (const { messages } of dataset) distinct.push(JSON.stringify({ messages }));
    await dataset.close();
  }
  const bytes = Buffer.byteLength(distinct.join("\n"));
  const rows = Math.ceil((distinct.length * FILE_BYTES) / bytes);
  // Each pass gets a mark of its own, because the renderer remembers the tokens of texts that it has just seen.
  const marked = (i: number): string =>
    (distinct[i % distinct.length] as string).replaceAll('"content":"', `$&${Math.floor(i / distinct.length)}. `);
  installNative(folder);
  header("Chat file", "Rows", "Tokens", "tinkex, CPU", `${NATIVE}, CPU`, "Speed against native");
  for (const [label, length] of [
    [`${(bytes / 1e6).toFixed(1)} MB, each row once`, distinct.length],
    [`${FILE_BYTES / 1e6} MB, the rows repeated`, rows],
  ] as const) {
    save(Array.from({ length }, (_, i) => marked(i)));
    const [own, native] = [measure("datums"), measure("native")];
    const times = [own, native].map(({ seconds }) => `${seconds.toFixed(1)} s`);
    const counts = [length, own.tokens].map((count) => count.toLocaleString("en"));
    row(label, ...counts, ...times, `${(native.seconds / own.seconds).toFixed(1)}×`);
  }
  console.log();
}

function measureLongRows(): void {
  // A compiler's declarations are prose and code with many distinct words, which is the tokenizer's slow case.
  const text = readFileSync(join(import.meta.dirname, "../node_modules/typescript/lib/lib.dom.d.ts"), "utf8");
  const conversation = (messages: number, length: number, start = 0): string =>
    JSON.stringify({
      messages: Array.from({ length: messages }, (_, i) => ({
        role: i % 2 ? "assistant" : "user",
        content: text.slice(start + i * length, start + (i + 1) * length),
      })),
    });
  const many = Array.from({ length: 32 }, (_, i) => conversation(400, 100, 40_000 * i));
  const cases: [label: string, work: string, lines: string[]][] = [
    ["Skip a row of 200 messages", "skip", [conversation(200, 500)]],
    ["Skip a row of 2,000 messages", "skip", [conversation(2000, 500)]],
    ["Check a row of two long messages", "check", [conversation(2, 550_000)]],
    ["Check 32 rows of 400 messages", "check", many],
    ["Build those 32 rows as one batch, and pack it", "batch", many],
  ];
  header("Work", "Tokens kept", "CPU", "Longest stall", "Memory added");
  for (const [label, work, lines] of cases) {
    save(lines);
    const { tokens, seconds, stallMs, megabytes } = measure(work);
    row(
      label,
      tokens.toLocaleString("en"),
      `${seconds.toFixed(2)} s`,
      `${stallMs.toFixed(0)} ms`,
      `${megabytes.toFixed(0)} MB`,
    );
  }
}

try {
  if (process.argv.length > 2) await compareWithNative(process.argv.slice(2));
  measureLongRows();
} finally {
  rmSync(folder, { recursive: true, force: true });
}
