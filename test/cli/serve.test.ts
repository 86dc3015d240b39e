import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { isLoopback } from "../../src/cli/serving.js";
import { TINY } from "../local/support.js";
import { deferred, serviceFor } from "../support/clients.js";
import { slowTest } from "../support/effort.js";
import { built } from "../support/process.js";
import { scratch } from "../support/scratch.js";
import { jsonOf, scripted, setEnv } from "./servers.js";
import { start, tinkex } from "./support.js";

const MAIN = built("src/cli/main.js");

async function spawnServer(directory) {
  const argv = [MAIN, "serve", "--dir", directory, "-f", "json"];
  const child = spawn(process.execPath, argv, { stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const { base_url: baseUrl, api_key: apiKey } = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
  setEnv({ TINKER_BASE_URL: baseUrl, TINKER_API_KEY: apiKey });
  return { baseUrl, apiKey, end: (signal) => child.kill(signal) && once(child, "exit") };
}

slowTest(
  "a server that is killed loses no save and leaves no lock in the way, and Ctrl-C ends one cleanly",
  async () => {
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
  },
);

slowTest("a Ctrl-C that npx passes on as well does not cut the clean-up short, and the exit code is 130", async () => {
  const asked = deferred();
  const server = await scripted({
    create_sampling_session: () => asked.resolve() ?? { hang: true },
  });
  // The echo is sent by the process itself, so that it cannot be late on a busy machine.
  const echo = "data:text/javascript,process.once('SIGINT',()=>setImmediate(()=>process.kill(process.pid,'SIGINT')))";
  const argv = ["--import", echo, MAIN, "sample", "-m", "tinkex/tiny", "a"];
  const child = spawn(process.execPath, argv, { stdio: "ignore" });
  onTestFinished(() => void child.kill("SIGKILL"));
  await asked;
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([130, null]);
  expect(server.to("sessions/s/finish")[0].json.reason).toEqual({ type: "interrupted" });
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
