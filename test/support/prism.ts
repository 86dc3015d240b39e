import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";

const CLI = createRequire(import.meta.url).resolve("@stoplight/prism-cli/dist/index.js");

/** Starts `prism mock` or `prism proxy` on the spec, on a port of its own choosing. */
export async function startPrism(command, ...upstream) {
  const args = [
    CLI,
    command,
    "openapi.yaml",
    ...upstream,
    "--errors",
    "--host",
    "127.0.0.1",
    "--port",
    "0",
    "--multiprocess=false",
  ];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  let output = "";
  const baseUrl = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        output += text;
        const url = /listening on (http:\/\/127\.0\.0\.1:\d+)/.exec(output)?.[1];
        if (url) resolve(url);
      });
    }
    exited.then(() => reject(new Error(`Prism did not start:\n${output}`)));
  });
  return {
    baseUrl,
    async close() {
      child.kill();
      await exited;
    },
  };
}

/** A middleware that fails a call on anything that Prism objects to, even what it only warns about. */
export const noViolations = (next) => async (call) => {
  const reply = await next(call);
  const violations = reply.headers["sl-violations"];
  if (violations) throw new Error(`${call.operation} violates the spec: ${violations}`);
  return reply;
};
