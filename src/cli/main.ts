#!/usr/bin/env node
import { run } from "./run.js";

const SIGNALS = ["SIGINT", "SIGTERM"];
/** npx passes on the Ctrl-C that the terminal has already sent here, so one press can arrive twice. */
const DUPLICATE_SIGNAL_MS = 500;

const { stdin, stdout, stderr } = process;
const interruption = new AbortController();

/** The first signal lets the command clean up. A later one finds no listener, and ends the process. */
function interrupt(): void {
  interruption.abort();
  setTimeout(() => {
    for (const name of SIGNALS) process.off(name, interrupt);
  }, DUPLICATE_SIGNAL_MS).unref();
}
for (const name of SIGNALS) process.on(name, interrupt);
// A closing terminal can send SIGHUP more than once, so a repeat must not force an exit.
process.on("SIGHUP", () => interruption.abort());

process.exitCode = await run(process.argv.slice(2), { stdin, stdout, stderr, signal: interruption.signal });
