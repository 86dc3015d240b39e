#!/usr/bin/env node
import { run } from "./run.js";

const { stdin, stdout, stderr } = process;
const interruption = new AbortController();
// The first signal lets the command end in good order. A second one finds no listener, and ends the process.
for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => interruption.abort());

process.exitCode = await run(process.argv.slice(2), { stdin, stdout, stderr, signal: interruption.signal });
