import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** The path of a file in the compiled copy of the project that build.ts makes, such as `src/cli/main.js`. */
export const built = (path = "") => join(process.env.TEST_BUILD, path);

/** Runs Node, and resolves once it has exited by itself. */
export async function runNode(args, { env, cwd } = {}) {
  const loader = args.some((arg) => arg.endsWith(".ts")) ? ["--import", import.meta.resolve("tsx")] : [];
  const child = spawn(process.execPath, [...loader, ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  onTestFinished(() => void child.kill());
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  return { stdout, stderr, status };
}

/** Runs a module that may import the package by its name, or any file of it as `./src/NAME.js`. */
export const runScript = (code, options) =>
  runNode(["--input-type=module", "--eval", code], { cwd: built(), ...options });
