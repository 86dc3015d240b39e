import { CommanderError } from "commander";
import { diskError } from "../runtime/core/files.js";
import { explain, UsageError } from "./errors.js";
import type { Io } from "./io.js";
import { createProgram } from "./program.js";

const EXIT = { success: 0, failure: 1, usage: 2, interrupted: 130 };

/** Runs the command that `argv` names, without `node` and the script in front, and resolves with its exit code. */
export async function run(argv: readonly string[], io: Io): Promise<number> {
  let unwritten: NodeJS.ErrnoException | undefined;
  // A reader that has seen enough, such as `head`, closes the pipe. That is no failure, and the work goes on.
  io.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") unwritten ??= error;
  });
  // There is nowhere left to report this, and a run must still save after its terminal has gone.
  io.stderr.on("error", () => {});
  const { program, context } = createProgram(argv, io);
  try {
    await program.parseAsync(argv, { from: "user" });
    // A failed write is reported on a later tick.
    await new Promise(setImmediate);
    if (unwritten) throw diskError("write the output", unwritten);
    return EXIT.success;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.success : EXIT.usage;
    const aborted = error === io.signal.reason || (error instanceof Error && error.name === "AbortError");
    context.note(io.signal.aborted && aborted ? "Interrupted." : `error: ${explain(error, context.command)}`);
    return io.signal.aborted ? EXIT.interrupted : error instanceof UsageError ? EXIT.usage : EXIT.failure;
  } finally {
    context.progress.clear();
  }
}
