import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { isLoopback } from "../../src/cli/commands/serve.js";
import { scratch, TINY } from "../local/support.js";
import { serviceFor } from "../support/clients.js";
import { runNode } from "../support/process.js";
import { jsonOf, setEnv } from "./servers.js";
import { start, tinkex } from "./support.js";

const MAIN = "src/cli/main.ts";

async function spawnServer(directory) {
  const argv = ["--import", import.meta.resolve("tsx"), MAIN, "serve", "--dir", directory, "-f", "json"];
  const child = spawn(process.execPath, argv, { stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const { base_url: baseUrl, api_key: apiKey } = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
  setEnv({ TINKER_BASE_URL: baseUrl, TINKER_API_KEY: apiKey });
  return { baseUrl, apiKey, end: (signal) => child.kill(signal) && once(child, "exit") };
}

test("a server that is killed loses no save and leaves no lock in the way, and Ctrl-C ends one cleanly", async () => {
  const directory = scratch();
  const first = await spawnServer(directory);
  const training = await serviceFor(first).service.createLoraTrainingClient(TINY);
  expect(await tinkex(["serve", "--dir", directory])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("in use"),
  });
  const { path } = await training.saveState({ name: "a" });
  await first.end("SIGKILL");

  const second = await spawnServer(directory);
  expect(await jsonOf("checkpoint", "list")).toMatchObject([{ tinker_path: path }]);
  expect(await second.end("SIGINT")).toEqual([0, null]);
  expect(readdirSync(directory).sort()).toEqual(["checkpoints", "index.json"]);
});

test("the process exits with the command's code", async () => {
  expect(await runNode([MAIN, "run", "info"])).toMatchObject({ status: 2, stdout: "" });
});

test("serve checks the key that it was given without printing it, limits bodies, and warns off loopback", async () => {
  setEnv({ TINKEX_LOCAL_API_KEY: "tml-chosen" });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const { output, done } = start(["serve", "--host", "0.0.0.0", "--max-body-bytes", "100"], stop);
  await expect
    .poll(() => output.stdout, { timeout: 30_000 })
    .toMatch(/^export TINKER_BASE_URL='http:\/\/127\.0\.0\.1:\d+'\n$/);
  const ask = async (key, body) => {
    const url = `${output.stdout.split("'")[1]}/api/v1/client/config`;
    return (await fetch(url, { method: "POST", headers: { "x-api-key": key }, body })).status;
  };
  const body = '{"sdk_version":"1"}';
  expect([
    await ask("tml-chosen", body),
    await ask("tml-other", body),
    await ask("tml-chosen", body.padEnd(101)),
  ]).toEqual([200, 401, 413]);
  stop.abort();
  expect(await done).toMatchObject({ status: 0, stderr: expect.stringMatching(/^warning: Other machines/) });
  expect(["localhost", "127.0.0.2", "::1", "::", "127.example.com"].map(isLoopback)).toEqual([
    true,
    true,
    true,
    false,
    false,
  ]);
});
