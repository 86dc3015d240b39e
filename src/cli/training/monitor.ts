// Shows a run's progress, and draws its chart.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { messageOf } from "../../runtime/core/errors.js";
import type { TrainingEvent } from "../../train/index.js";
import type { Context } from "../context.js";
import { writeOutput } from "../io.js";
import { counted, dollars, figure } from "../output/text.js";
import { drawChart, type Point } from "./chart.js";
import { chartFile, metricsFile } from "./directory.js";
import type { Kind, RunOptions } from "./options.js";
import type { ModelDefaults } from "./params.js";

const REDRAW_CHART_MS = 10_000;

/** The metric that shows how each kind of run is doing, and its labels in the chart. */
const CHARTS = {
  sft: { metric: "loss", title: "Supervised training", measure: "Loss (nats per trained token)" },
  dpo: { metric: "loss", title: "DPO", measure: "DPO loss (mean per pair)" },
  rl: { metric: "reward", title: "Reinforcement learning", measure: "Reward (mean per episode)" },
};

/** The loss, or in RL the reward, over the whole run. */
export interface Curves {
  /** The chart's file, if one was written. */
  chart?: string;
  training: Point[];
  heldOut: Point[];
}

function duration(ms: number): string {
  const seconds = Math.ceil(ms / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours > 0) return `${hours} h ${minutes} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

export class Monitor {
  /** Where the run would resume, if it has saved since it was started. */
  saved: { step: number; path: string } | undefined;
  /** Set once this process has the run's lock and a model. */
  started: { step: number; time: number } | undefined;
  readonly #settings: string;
  #line = "";
  #drawnAt = performance.now();

  constructor(
    private readonly context: Context,
    private readonly kind: Kind,
    private readonly options: RunOptions & { out: string },
    { batchSize, learning_rate }: ModelDefaults,
  ) {
    this.#settings = `batch size ${batchSize}, learning rate ${learning_rate}`;
  }

  /** Warnings are left out here, because they are printed as the client's events. */
  readonly onProgress = (event: TrainingEvent): void => {
    const { context } = this;
    const { step, steps } = event;
    if (event.type === "start") {
      this.#announce(event);
      this.started = { step, time: performance.now() };
      this.#line = `step ${step}/${steps}`;
    } else if (event.type === "step" && this.started) {
      const msLeft = ((performance.now() - this.started.time) / (step - this.started.step)) * (steps - step);
      const { metric } = CHARTS[this.kind];
      const { [metric]: value = Number.NaN, failed_episodes: failed } = event.metrics;
      const parts = [
        `step ${step}/${steps}  ${metric} ${figure(value)}`,
        failed && `${counted(failed, "episode")} failed`,
        event.cost !== undefined && dollars(event.cost),
        `${duration(msLeft)} left`,
      ];
      this.#line = parts.filter(Boolean).join("  ");
      // A log gets ten lines in place of the bar.
      if (!context.io.stderr.isTTY && step % Math.ceil(steps / 10) === 0) context.note(this.#line);
    } else if (event.type === "eval") {
      // RL logs a dozen other figures, which are for the report.
      const shown = Object.entries(event.metrics).filter(
        ([name]) => this.kind !== "rl" || /^(reward|pass@)/.test(name),
      );
      const figures = shown.map(([name, value]) => `${name} ${figure(value)}`).join("  ");
      context.note(`step ${step}/${steps}  held-out ${figures || "episodes all failed"}`);
    } else if (event.type === "checkpoint") {
      this.saved = { step, path: event.path };
      // So that even a run that is killed leaves a chart.
      if (performance.now() - this.#drawnAt > REDRAW_CHART_MS) this.draw();
    }
    if (["start", "step", "eval"].includes(event.type)) context.progress.update(this.#line, step, steps);
  };

  #announce({ step, steps, dataset, totalTokens }: TrainingEvent & { type: "start" }): void {
    const { context, options } = this;
    if (dataset?.overlongRows) {
      const action = options.overlong === "skip" ? "Left out" : "Cut";
      context.note(`${action} ${counted(dataset.overlongRows, "overlong row")}.`);
    }
    const source = dataset ? counted(dataset.rows, "row") : `${counted(options.groupSize ?? 8, "episode")} per problem`;
    const total = totalTokens === undefined ? "" : ` (${counted(totalTokens, "token")} in the whole run)`;
    context.note(`Training ${options.model} on ${source}${total}`);
    context.note(`${counted(steps, "step")}, ${this.#settings}`);
    if (step > 0) context.note(`Resuming after step ${step}.`);
  }

  /** Draws the whole run, including the steps before a resume. A failure is only a warning, so the result still prints. */
  draw(): Curves {
    const { out, model, data } = this.options;
    const { metric, title, measure } = CHARTS[this.kind];
    this.#drawnAt = performance.now();
    const curves = readCurves(this.context, metricsFile(out), metric);
    const steps = curves.training.at(-1)?.[0];
    if (steps === undefined) return curves;
    const subtitle = `${data.map((file) => basename(file)).join(", ")}, ${counted(steps, "step")}, ${this.#settings}`;
    const chart = chartFile(out, metric);
    try {
      writeOutput(chart, drawChart({ title: `${title} of ${model}`, subtitle, measure, ...curves }));
      return { chart, ...curves };
    } catch (error) {
      this.context.note(`warning: ${messageOf(error)}`);
      return curves;
    }
  }
}

function readCurves(context: Context, file: string, metric: string): Curves {
  const curves: Curves = { training: [], heldOut: [] };
  try {
    // The text after the last line break is empty, or a line that is still being written.
    for (const line of readFileSync(file, "utf8").split("\n").slice(0, -1)) {
      const { type, step, [metric]: value } = JSON.parse(line.trim() || "{}");
      if (Number.isFinite(step) && Number.isFinite(value))
        curves[type === "eval" ? "heldOut" : "training"].push([step, value]);
    }
  } catch (error) {
    // There is no file before the first step.
    if ((error as NodeJS.ErrnoException).code !== "ENOENT")
      context.note(
        `warning: The chart and the summary are incomplete, because ${file} cannot be read: ${messageOf(error)}`,
      );
  }
  return curves;
}
