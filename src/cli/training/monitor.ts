import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { messageOf } from "../../runtime/core/errors.js";
import type { TrainingEvent } from "../../train/index.js";
import type { Context } from "../context.js";
import { writeOutput } from "../files.js";
import { counted } from "../output/units.js";
import { drawChart, type Point } from "./chart.js";
import type { Kind, TrainOptions } from "./options.js";
import { chartFile, metricsFile } from "./out.js";

const REDRAW_CHART_MS = 10_000;

const WORDS = {
  sft: { title: "Supervised training", measure: "Loss (nats per trained token)" },
  dpo: { title: "DPO", measure: "DPO loss (mean per pair)" },
};

export const showLoss = (loss: number): string => (loss < 0.001 && loss > 0 ? loss.toExponential(1) : loss.toFixed(3));

function duration(ms: number): string {
  const seconds = Math.ceil(ms / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours > 0) return `${hours} h ${minutes} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

/** Shows a run as it goes, and draws its chart. */
export class Monitor {
  /** Where the run would resume, if it has saved since it was started. */
  saved: { step: number; path: string } | undefined;
  /** Set once this process holds the run. */
  began: { step: number; time: number } | undefined;
  #line = "";
  #drawnAt = performance.now();

  constructor(
    private readonly context: Context,
    private readonly kind: Kind,
    private readonly options: TrainOptions & { model: string },
    /** The settings that were worked out, in words. */
    private readonly pace: string,
  ) {}

  /** Warnings are left out here, because the client's logger prints them. */
  hear = (event: TrainingEvent): void => {
    const { context, options } = this;
    const { step, steps } = event;
    if (event.type === "start" && event.dataset) {
      this.began = { step, time: performance.now() };
      const { rows, tokens, overlongRows } = event.dataset;
      const fate = options.overlong === "skip" ? "Left out" : "Cut";
      if (overlongRows > 0) context.note(`${fate} ${counted(overlongRows, "overlong row")}.`);
      context.note(`Training ${options.model} on ${counted(rows, "row")} (${counted(tokens, "token")})`);
      context.note(`${counted(steps, "step")}, ${this.pace}`);
      if (step > 0) context.note(`Resuming after step ${step}.`);
      this.#line = `step ${step}/${steps}`;
      context.progress.update(this.#line, step, steps);
    } else if (event.type === "step" && this.began) {
      const msLeft = ((performance.now() - this.began.time) / (step - this.began.step)) * (steps - step);
      this.#line = `step ${step}/${steps}  loss ${showLoss(event.metrics.loss)}  ${duration(msLeft)} left`;
      context.progress.update(this.#line, step, steps);
      // A log gets ten lines in place of the bar.
      if (!context.io.stderr.isTTY && step % Math.ceil(steps / 10) === 0) context.note(this.#line);
    } else if (event.type === "eval") {
      const figures = Object.entries(event.metrics).map(([name, value]) => `${name} ${showLoss(value)}`);
      context.note(`step ${step}/${steps}  held-out ${figures.join("  ")}`);
      context.progress.update(this.#line, step, steps);
    } else if (event.type === "checkpoint") {
      this.saved = { step, path: event.path };
      // So that even a run that is killed leaves a chart.
      if (performance.now() - this.#drawnAt > REDRAW_CHART_MS) this.draw();
    }
  };

  /** Draws the whole run, earlier sittings included. Failing to is no reason to lose sight of a checkpoint. */
  draw(): { chart?: string; training: Point[]; heldOut: Point[] } {
    const { out, model, data } = this.options;
    this.#drawnAt = performance.now();
    const losses = readLosses(this.context, metricsFile(out));
    const steps = losses.training.at(-1)?.[0];
    if (steps === undefined) return losses;
    const { title, measure } = WORDS[this.kind];
    const subtitle = `${data.map((file) => basename(file)).join(", ")}, ${counted(steps, "step")}, ${this.pace}`;
    const chart = chartFile(out);
    try {
      writeOutput(chart, drawChart({ title: `${title} of ${model}`, subtitle, measure, ...losses }));
      return { chart, ...losses };
    } catch (error) {
      this.context.note(`warning: ${messageOf(error)}`);
      return losses;
    }
  }
}

function readLosses(context: Context, file: string): { training: Point[]; heldOut: Point[] } {
  const losses = { training: [] as Point[], heldOut: [] as Point[] };
  try {
    // The text after the last line break is empty, or a line that is still being written.
    for (const line of readFileSync(file, "utf8").split("\n").slice(0, -1)) {
      const { type, step, loss } = JSON.parse(line.trim() || "{}");
      if (Number.isFinite(step) && Number.isFinite(loss))
        losses[type === "eval" ? "heldOut" : "training"].push([step, loss]);
    }
  } catch (error) {
    // There is no file before the first step.
    if ((error as NodeJS.ErrnoException).code !== "ENOENT")
      context.note(
        `warning: The chart and the losses are incomplete, because ${file} cannot be read: ${messageOf(error)}`,
      );
  }
  return losses;
}
