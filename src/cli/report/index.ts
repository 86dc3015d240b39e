import { statSync } from "node:fs";
import type { Command } from "commander";
import type { Context } from "../context.js";
import { Failure } from "../errors.js";
import { writeOutput } from "../io.js";
import { bytes, counted } from "../output/text.js";
import { decimal, nonEmpty, repeated } from "../parse.js";

interface ReportOptions {
  output: string;
  title?: string;
  episodesMb: number;
}

export function addReportCommand(program: Command, context: Context): void {
  program
    .command("report")
    .description("write one HTML file that shows and compares runs")
    .argument("<directories...>", "runs from training or evaluation, or folders of them", repeated(nonEmpty))
    .option("-o, --output <file>", "the file to write", nonEmpty, "report.html")
    .option("--title <text>", "the page's heading (default: the runs' names)", nonEmpty)
    .option("--episodes-mb <megabytes>", "the most episode text to include; 0 includes none", decimal(0, 200), 10)
    .action(async (directories: string[], { output, title, episodesMb }: ReportOptions) => {
      // `-o runs/a/run.json` would destroy a run.
      if (!/\.html?$/i.test(output) && statSync(output, { throwIfNoEntry: false })?.isFile())
        throw new Failure(`${output} exists and is not an HTML file. Choose another name for --output.`);
      const { buildReport } = await import("./page.js");
      const { signal } = context.io;
      const { page, runs, saved, included } = await buildReport(directories, title, episodesMb * 1e6, signal);
      writeOutput(output, page);
      if (included < saved) {
        const counts = `${included.toLocaleString("en-US")} of ${counted(saved, "saved episode")}`;
        context.note(`The report has ${counts}. Raise --episodes-mb to include more.`);
      }
      const size = Buffer.byteLength(page);
      context.result(
        { output, bytes: size, runs, episodes: included, episodes_saved: saved },
        `Wrote ${output} (${counted(runs, "run")}, ${counted(included, "episode")}, ${bytes(size)})`,
      );
    });
}
