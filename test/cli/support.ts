import { PassThrough, Writable } from "node:stream";
import { run } from "../../src/cli/run.js";

/**
 * Starts the command in this process. `output` grows as it writes, and `done` resolves with `{ status, stdout, stderr }`.
 * `input` is the whole of stdin, and `tty` makes all three streams terminals.
 */
export function start(argv, { input = "", tty = false, signal = new AbortController().signal } = {}) {
  const output = { stdout: "", stderr: "" };
  const [stdout, stderr] = ["stdout", "stderr"].map(
    (name) =>
      new Writable({
        write(chunk, _, next) {
          output[name] += chunk;
          next();
        },
      }),
  );
  const stdin = new PassThrough();
  if (input !== null) stdin.end(input);
  for (const stream of [stdin, stdout, stderr]) stream.isTTY = tty;
  return { output, done: run(argv, { stdin, stdout, stderr, signal }).then((status) => ({ status, ...output })) };
}

export const tinkex = (argv, options) => start(argv, options).done;
