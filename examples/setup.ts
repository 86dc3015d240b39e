// What the training examples share: their arguments, a server, Ctrl-C and a line for each step.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { ServiceClient, TinkerError } from "tinkex";
import { startLocalServer } from "tinkex/local";
import type { TrainingEvent } from "tinkex/train";

interface Common {
  service: ServiceClient;
  base_model: string;
  directory: string;
  learning_rate: number;
  onProgress: (event: TrainingEvent) => void;
}

type Example = (common: Common, options: { signal: AbortSignal }) => Promise<unknown>;

const SHOWN = ["loss", "margin", "accuracy", "reward", "kl"];

function onProgress(event: TrainingEvent): void {
  if (event.type === "episode_failed") console.error(`An episode failed: ${event.error}`);
  if (event.type !== "step" && event.type !== "eval") return;
  const figures = SHOWN.flatMap((name) => (name in event.metrics ? `${name} ${event.metrics[name]?.toFixed(3)}` : []));
  console.log(`${event.type} ${String(event.step).padStart(2)}/${event.steps}  ${figures.join("  ")}`);
}

async function start(example: Example, signal: AbortSignal): Promise<void> {
  const { model, out } = parseArgs({ options: { model: { type: "string" }, out: { type: "string" } } }).values;
  if (model !== undefined && !(process.env.TINKER_BASE_URL && out)) {
    const message =
      "--model trains on a real service, which may cost money. Name it in TINKER_BASE_URL, and give --out.";
    throw new TinkerError(message, { code: "config" });
  }
  // Its checkpoints are kept beside the run, so that the same --out resumes.
  const kept = { directory: out && join(out, "server") };
  // The URL and the key are both given, so nothing in the environment can make a local run cost money.
  await using server = model === undefined ? await startLocalServer(kept) : undefined;
  await using service = new ServiceClient(server && { baseUrl: server.baseUrl, apiKey: server.apiKey });
  const base_model = model ?? "tinkex/tiny";
  const directory = out ?? (await mkdtemp(join(tmpdir(), "tinkex-example-")));
  const learning_rate = base_model === "tinkex/tiny" ? 1e-2 : 1e-4;
  try {
    await example({ service, base_model, directory, learning_rate, onProgress }, { signal });
  } finally {
    if (!out) await rm(directory, { recursive: true });
  }
}

/** Runs an example on the local server, or with `--model NAME --out DIR` on the service in TINKER_BASE_URL. */
export async function runExample(example: Example): Promise<void> {
  const interrupt = new AbortController();
  process.once("SIGINT", () => interrupt.abort(new Error("Stopped.")));
  await start(example, interrupt.signal).catch((error: Error & { code?: unknown }) => {
    const isUsage = String(error.code).startsWith("ERR_PARSE_ARGS");
    if (!(error instanceof TinkerError || isUsage || error === interrupt.signal.reason)) throw error;
    console.error(error.message);
    process.exitCode = 1;
  });
}
