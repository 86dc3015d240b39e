import { PassThrough, Writable } from "node:stream";
import { expect, test } from "vitest";
import { run } from "../../src/cli/run.js";
import { VERSION } from "../../src/runtime/core/config.js";
import { deferred } from "../support/clients.js";
import { always, scripted, setEnv } from "./servers.js";
import { tinkex } from "./support.js";

const PATH = "tinker://r/weights/a";

test("the version and the help go to stdout, and --format goes before or after the command", async () => {
  expect(await tinkex(["--version"])).toEqual({ status: 0, stdout: `${VERSION}\n`, stderr: "" });
  expect(await tinkex(["checkpoint", "delete", "-h"])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/--dry-run.*--format/s),
  });
  const first = await tinkex(["-f", "json", "version"]);
  expect(JSON.parse(first.stdout).version).toBe(VERSION);
  expect(await tinkex(["version", "--format=json"])).toEqual(first);
});

test.each([
  [[], "Usage: tinkex"],
  [["chekpoint"], "Did you mean checkpoint?"],
  [["version", "-f", "yaml"], "table, json"],
  [["--base-url", "", "model", "list"], "It is empty"],
  [["run", "list", "--limit", "1.5"], "a whole number of 0 or more"],
  [["run", "list", "-c", "id,constructor"], "Choose from id, model"],
  [["checkpoint", "info", "tinker://r/weights/.."], "not a checkpoint's path"],
  [["checkpoint", "list", "--run-id", ""], "It is empty"],
  [["run", "info", PATH], "the RUN in tinker://RUN"],
  [["serve", "--api-key", ""], "TINKEX_LOCAL_API_KEY is empty"],
  [["serve", "--api-key", "a b"], "TINKEX_LOCAL_API_KEY has a space"],
  [["checkpoint", "set-ttl", PATH], "--ttl SECONDS or --remove"],
  [["checkpoint", "set-ttl", PATH, "--ttl", "60"], "from 3600"],
  [["checkpoint", "set-ttl", PATH, "--ttl", "3600", "--remove"], "cannot be used with"],
  [["checkpoint", "delete", "-y"], "either paths or --run-id"],
  [["checkpoint", "delete", PATH, "--run-id", "r", "-y"], "either paths or --run-id"],
  [["checkpoint", "delete", PATH, "--before", "1970-01-01", "-y"], "go with --run-id"],
  [["checkpoint", "delete", "--run-id", "r", "--before", "01/02/2026", "-y"], "Write it as 2026-11-01"],
  [["checkpoint", "delete", PATH], "no terminal to ask on"],
  [["billing", "usage", "2026-11-01", "2026-12-01"], "14 days"],
  [["billing", "usage", "2026-11-01", "2026-11-02", "--csv", "a", "--sessions-csv", "./a"], "the same place"],
  [["billing", "checkpoint-storage", "--csv", "-", "-f", "json"], "cannot both go to stdout"],
  [["sample", "hello"], "--model"],
  [["sample", "-m", "m"], "There is no prompt"],
  [["sample", "-m", "m", "a", "--system", "s", "--stop", "."], "cannot be used with"],
])("%j is wrong usage", async (argv, words) => {
  const { status, stdout, stderr } = await tinkex(argv);
  expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
  expect(stderr).toContain(words);
  expect(stderr).not.toMatch(/\n\s+at /);
});

test("a failure is one line with the server's words, and --base-url outranks the environment", async () => {
  const { baseUrl } = await scripted({ "training_runs/r": [{ status: 404, json: { detail: "No \u202erun" } }] });
  setEnv({ TINKER_BASE_URL: "http://127.0.0.1:1" });
  expect(await tinkex(["run", "info", "r", "--base-url", baseUrl])).toEqual({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(/^error: GET .* 404: No \\u202erun\.[^\n]*\n$/),
  });
});

test("Ctrl-C ends a command that waits", async () => {
  const [asked, stop] = [deferred(), new AbortController()];
  await scripted({ get_server_capabilities: () => asked.resolve() ?? { hang: true } });
  asked.then(() => stop.abort());
  expect(await tinkex(["model", "list"], stop)).toEqual({ status: 130, stdout: "", stderr: "Interrupted.\n" });
});

test.each([
  ["EPIPE", 0, null],
  ["ENOSPC", 1, "error: Could not write the output (ENOSPC). Free some space, or choose another disk.\n"],
])("%s on stdout gives %d", async (code, status, message) => {
  const error = Object.assign(new Error(code), { code, syscall: "write" });
  const stdout = new Writable({ write: (_chunk, _encoding, next) => next(error) });
  const stderr = new PassThrough({ encoding: "utf8" });
  expect(await run(["version"], { stdout, stderr, signal: new AbortController().signal })).toBe(status);
  expect(stderr.read()).toBe(message);
});

test("text from the server cannot act on a terminal or pose as a row, and JSON keeps its value", async () => {
  const model_name = "a\x1b[2J\x9b\x7f\r\u202e\u2066\u2028\n\tb";
  await scripted({ get_server_capabilities: always({ supported_models: [{ model_name }] }) });
  const [table, json] = [await tinkex(["model", "list"]), await tinkex(["model", "list", "-f", "json"])];
  expect(table.stdout.split("\n")[1]).toMatch(/^a\\u001b\[2J\\u009b\\u007f\\u000d\\u202e\\u2066\\u2028\\n\\tb /);
  expect(json.stdout).toMatch(/^[\n -~]+$/);
  expect(JSON.parse(json.stdout)).toEqual([{ model_name }]);
});
