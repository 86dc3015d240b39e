import type { Socket } from "node:net";
import { clock } from "../async/clock.js";
import { misconfigured } from "../errors.js";

const TIMEOUT_MS = 60_000;
const LONGEST_OUTPUT = 64 * 1024;

/** Runs the credential command and returns what it prints. Its stderr goes to the user's own. */
export async function runCommand(command: string, env: NodeJS.ProcessEnv): Promise<string> {
  const { spawn } = await import("node:child_process");
  return new Promise((resolve, reject) => {
    const child = spawn(command, { shell: true, env, stdio: ["ignore", "pipe", "inherit"], windowsHide: true });
    // The command is not quoted in errors, because it may hold a secret itself.
    const fail = (why: string): void => {
      cancel();
      child.kill();
      child.stdout.destroy();
      reject(misconfigured(`The credential command (credentialCommand or TINKER_CREDENTIAL_CMD) ${why}.`));
    };
    const cancel = clock.after(TIMEOUT_MS, () => fail(`did not end within ${TIMEOUT_MS / 1000} s`));
    child.unref();
    (child.stdout as Socket).unref();
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (output.length > LONGEST_OUTPUT) fail("printed far more than a credential");
    });
    child.on("error", (error) => fail(`could not be started: ${error.message}`));
    child.on("close", (status) => {
      cancel();
      if (output.trim()) resolve(output);
      else fail(`printed nothing, and ended with status ${status}`);
    });
  });
}
