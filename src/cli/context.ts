import type { ClientOptions } from "../index.js";
import type { Io } from "./io.js";
import { Progress } from "./output/progress.js";
import { json, safeText, shellCommand } from "./output/safe.js";

export interface GlobalOptions {
  format: "table" | "json";
  baseUrl?: string;
}

/** What every command is given. All that is written through it is made safe for a terminal. */
export class Context {
  /** On stderr, and only on a terminal. It is erased before any other output, and when the command ends. */
  readonly progress: Progress;

  constructor(
    readonly io: Io,
    /** Is filled in by the time that an action runs. */
    readonly options: Readonly<GlobalOptions>,
  ) {
    this.progress = new Progress(io.stderr);
  }

  /** For a client's constructor: `--base-url`, and a logger that writes notes. */
  get clientOptions(): ClientOptions {
    const log = (message: string): void => this.note(`tinkex: ${message}`);
    const logger = { warn: log, info: log, ...(process.env.TINKER_LOG === "debug" && { debug: log }) };
    return { baseUrl: this.options.baseUrl, logger };
  }

  /** A `tinkex` command for the user to run next, on the same server as this one. */
  commandLine(command: string, ...args: string[]): string {
    const { baseUrl } = this.options;
    return shellCommand("tinkex", ...command.split(" "), ...(baseUrl ? ["--base-url", baseUrl] : []), ...args);
  }

  /** The command's result: `data` with `--format json`, and otherwise the text for people. */
  result(data: unknown, forPeople: string): void {
    this.print(this.options.format === "json" ? json(data) : forPeople);
  }

  /** A line on stdout, whatever the format. */
  print(text: string): void {
    this.progress.clear();
    this.io.stdout.write(`${safeText(text)}\n`);
  }

  /** A line on stderr, for what is not part of the result. */
  note(text: string): void {
    this.progress.clear();
    this.io.stderr.write(`${safeText(text)}\n`);
  }
}
