// One measurement of the rendering benchmark. The arguments are its name and a folder, and it prints JSON.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
// The loops build their batches with `RowRenderer`, which the package does not export, so the source is bundled here.
import { createRenderer } from "../../src/chat/index.js";
import { loadTokenizer } from "../../src/index.js";
import { captureAhead } from "../../src/runtime/wire/batch.js";
import { RowRenderer } from "../../src/train/datums/rows.js";
import { loadDataset, measureDataset } from "../../src/train/index.js";
import { peakMb } from "../peak.js";

const [name, folder = "", vocabulary = ""] = process.argv.slice(2);
const file = join(folder, "chat.jsonl");

async function openRenderer(): Promise<ReturnType<typeof createRenderer>> {
  return createRenderer("qwen3", await loadTokenizer(vocabulary));
}

/** Reads the file and builds the datums of every row. With `hold`, they become one batch, which is copied for sending. */
async function toDatums(hold: boolean): Promise<() => Promise<number>> {
  const rows = new RowRenderer({ renderer: await openRenderer() }, undefined);
  return async () => {
    const dataset = await loadDataset(file);
    const batch = [];
    let tokens = 0;
    for await (const row of dataset) {
      const datums = (await rows.build(await rows.plan(row))).flat();
      for (const datum of datums) tokens += datum.loss_fn_inputs.target_tokens.length;
      if (hold) batch.push(...datums);
    }
    await dataset.close();
    await captureAhead(batch, "cross_entropy");
    return tokens;
  };
}

async function check(maxLength?: number): Promise<() => Promise<number>> {
  const renderer = await openRenderer();
  return async () => (await measureDataset({ data: file, renderer, maxLength, overlong: "skip" })).tokens;
}

/** Each does what is not timed, and returns the work, which gives a number of tokens. */
const WORK: Record<string, () => Promise<() => Promise<number>>> = {
  datums: () => toDatums(false),
  batch: () => toDatums(true),
  check: () => check(),
  skip: () => check(4096),
  async native() {
    const { Tokenizer } = createRequire(join(folder, "index.js"))("tokenizers");
    const tokenizer = Tokenizer.fromFile(join(vocabulary, "tokenizer.json"));
    const texts = readFileSync(file, "utf8")
      .trim()
      .split("\n")
      .flatMap((line) => JSON.parse(line).messages.map(({ content }: { content: string }) => content));
    return async () => {
      let tokens = 0;
      // Its batch call is faster than one call for each text, even on one thread.
      for (let start = 0; start < texts.length; start += 1000) {
        for (const encoding of await tokenizer.encodeBatch(texts.slice(start, start + 1000))) {
          tokens += encoding.getIds().length;
        }
      }
      return tokens;
    };
  },
};

const work = await (WORK[name ?? ""] as (typeof WORK)[string])();
const cpuSeconds = (): number => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
const [start, startMb] = [cpuSeconds(), process.memoryUsage.rss() / 1e6];
// Linux reports the time for which this thread has run, which leaves out other programs on a busy machine.
const SCHEDULER = "/proc/thread-self/schedstat";
const threadMs = existsSync(SCHEDULER)
  ? (): number => Number.parseInt(readFileSync(SCHEDULER, "utf8"), 10) / 1e6
  : (): number => performance.now();
let [stallMs, last] = [0, threadMs()];
const timer = setInterval(() => {
  const now = threadMs();
  [stallMs, last] = [Math.max(stallMs, now - last), now];
}, 5);
const tokens = await work();
const seconds = cpuSeconds() - start;
await setTimeout(10);
clearInterval(timer);
console.log(JSON.stringify({ tokens, seconds, stallMs, megabytes: peakMb() - startMb }));
