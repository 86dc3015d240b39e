import type { DatasetRow, TrainingResult } from "../../train/index.js";
import type { Context } from "../context.js";
import { shellCommand } from "../output/safe.js";
import { fields } from "../output/table.js";
import { counted } from "../output/units.js";
import type { Point } from "./chart.js";
import { type Monitor, showLoss } from "./monitor.js";
import type { TrainOptions } from "./options.js";
import { serverDirectory } from "./out.js";

/** The end of a `sample` command that asks the row's question, if that fits on a line. */
function question({ messages }: DatasetRow): string[] {
  const [system, user] = messages[0]?.role === "system" ? messages : [undefined, ...messages];
  const fits = (text: unknown): text is string =>
    typeof text === "string" && /^[^-\p{C}\p{Zl}\p{Zp}][^\p{C}\p{Zl}\p{Zp}]{0,79}$/u.test(text);
  const prompt = user?.role === "user" && fits(user.content) ? user.content : "Hello";
  return fits(system?.content) ? ["--system", system.content, prompt] : [prompt];
}

function change(points: Point[]): string | undefined {
  const [first, last] = [points[0], points.at(-1)];
  return first && last && `${showLoss(first[1])} at first, ${showLoss(last[1])} at last`;
}

/** Warnings scroll away during a long run, so the first of each kind is repeated beside the result. */
function summarize(warnings: TrainingResult["warnings"]): string[] {
  if (warnings.length === 0) return [];
  const lines = [...new Set(warnings.map(({ code }) => code))].map((code) => {
    const [first, ...others] = warnings.filter((warning) => warning.code === code);
    return `  ${code}: ${first?.message}${others.length > 0 ? ` (and ${others.length} more)` : ""}`;
  });
  return [`${counted(warnings.length, "warning")}:`, ...lines, ""];
}

/** Prints how the run ended, and how to try the result. */
export function report(
  context: Context,
  { local, out, chatFormat, tokenizer }: TrainOptions,
  result: TrainingResult,
  { chart, training, heldOut }: ReturnType<Monitor["draw"]>,
  example: DatasetRow,
): void {
  const { status, step, steps, tokensSpent, statePath, samplerPath, warnings } = result;
  const serve = local ? shellCommand("tinkex", "serve", "--dir", serverDirectory(out)) : undefined;
  const chat = chatFormat ? ["--chat-format", chatFormat] : ["--chat"];
  // Only SkyRL gives sampler paths without a kind, and there they stop working once the model is unloaded.
  const lasting = samplerPath.includes("/sampler_weights/") ? samplerPath : statePath;
  const model = ["--model", lasting, ...(tokenizer ? ["--tokenizer", tokenizer] : [])];
  const sample = context.commandLine("sample", ...model, ...chat, ...question(example));
  const data = {
    status,
    step,
    steps,
    tokens_spent: tokensSpent,
    loss: training.at(-1)?.[1] ?? null,
    eval_loss: heldOut.at(-1)?.[1] ?? null,
    state_path: statePath,
    sampler_path: samplerPath,
    chart: chart ?? null,
    serve_command: serve ?? null,
    sample_command: sample,
    warnings,
  };
  const stopped = `Stopped by --token-budget after step ${step} of ${steps}. Run it again with a higher one to go on.`;
  const lines = [
    status === "finished" ? `Finished step ${step} of ${steps}.` : stopped,
    "",
    fields({
      Loss: change(training),
      "Held-out loss": change(heldOut),
      "Tokens used": tokensSpent.toLocaleString("en-US"),
      Chart: chart,
      "Training state": statePath,
      Checkpoint: samplerPath,
    }),
    "",
    ...summarize(warnings),
    ...(serve ? ["To sample from it, start its server:", `  ${serve}`] : []),
    serve ? "Then, in another terminal, paste the export lines that it prints and run:" : "To sample from it:",
    `  ${sample}`,
  ];
  context.result(data, lines.join("\n"));
}
