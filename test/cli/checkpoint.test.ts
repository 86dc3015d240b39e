import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { snapshot } from "../local/support.js";
import { scratch } from "../support/scratch.js";
import { always, cells, jsonOf, local, scripted, setEnv } from "./servers.js";
import { start, tinkex } from "./support.js";

const checkpoint = (...argv) => tinkex(["checkpoint", ...argv]);
const remaining = async () => (await jsonOf("checkpoint", "list")).map(({ tinker_path }) => tinker_path).reverse();

test("list, info, publish, unpublish and set-ttl", async () => {
  const { paths, run } = await local(["a", "b"]);
  const [path] = paths;
  const listed = cells((await checkpoint("list", "--run-id", run)).stdout);
  expect(listed.map(([first]) => first)).toEqual(["PATH", ...paths]);
  expect(listed[1]).toEqual([path, "training", "63.4 kB", "no", expect.any(String), "never"]);
  expect((await checkpoint("list", "--run-id", "other")).status).toBe(1);

  expect((await checkpoint("publish", path)).stdout).toBe(`${path} is now public.\n`);
  await checkpoint("set-ttl", path, "--ttl", "7200");
  const info = await jsonOf("checkpoint", "info", path);
  expect([info.public, Math.round((Date.parse(info.expires_at) - Date.parse(info.time)) / 3.6e6)]).toEqual([true, 2]);
  await checkpoint("unpublish", path);
  await checkpoint("set-ttl", path, "--remove");
  const after = Object.fromEntries(cells((await checkpoint("info", path)).stdout));
  expect(after).toMatchObject({ Path: path, Public: "no", Expires: "never" });
});

test("what is downloaded can be uploaded, with progress only on a terminal", async () => {
  const { paths, run } = await local(["a"]);
  const output = scratch();
  const folder = join(output, `${run}_weights_a`);
  const files = "\n  adapter_config.json\n  adapter_model.safetensors\n";
  const argv = ["checkpoint", "download", paths[0], "-o", output];
  expect(await tinkex(argv)).toEqual({ status: 0, stdout: `Wrote ${folder}${files}`, stderr: "" });
  expect(await tinkex(argv)).toMatchObject({ status: 1, stderr: expect.stringContaining("pass --force") });
  const { stderr } = await tinkex([...argv, "--force"], { tty: true });
  expect(stderr).toMatch(/\[#{24}\] 100% .* adapter_model\.safetensors/);
  expect(stderr.endsWith("\r\x1b[K")).toBe(true);
  expect(readdirSync(output)).toHaveLength(1);

  const uploaded = (await checkpoint("upload", folder)).stdout.trim();
  const { directory } = await jsonOf("checkpoint", "download", uploaded, "-o", output);
  expect(directory).not.toBe(folder);
  expect(snapshot(directory)).toEqual(snapshot(folder));
  writeFileSync(join(folder, "adapter_config.json"), '{"r": 2}');
  expect((await checkpoint("upload", folder)).stderr).toMatch(/base model\. Pass --base-model\.\n$/);
});

test("delete asks, and takes only yes for an answer", async () => {
  const { paths } = await local(["a", "b"]);
  const argv = ["checkpoint", "delete", paths[0]];
  for (const input of ["", "\n", "n\n", "yellow\n"])
    expect(await tinkex(argv, { tty: true, input })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("Nothing was deleted"),
    });
  const stop = new AbortController();
  const waiting = start(argv, { tty: true, input: null, signal: stop.signal });
  await expect.poll(() => waiting.output.stderr, { timeout: 30_000 }).toMatch(/weights\/a\n.*\[y\/N\] $/);
  stop.abort();
  expect((await waiting.done).status).toBe(130);
  expect(await remaining()).toEqual(paths);
  expect((await tinkex(argv, { tty: true, input: "Y\r\n" })).status).toBe(0);
  expect(await remaining()).toEqual([paths[1]]);
});

test("delete goes on after a failure and reports it, and a dry run foresees it", async () => {
  const { paths } = await local(["a", "b"]);
  const missing = `${paths[0]}-gone`;
  const argv = ["delete", paths[0], missing, paths[1], paths[0], "--yes"];
  expect(await jsonOf("checkpoint", ...argv, "--dry-run")).toEqual({
    dry_run: true,
    deleted: paths,
    failed: [{ path: missing, error: expect.stringContaining("no checkpoint") }],
  });
  expect(await remaining()).toEqual(paths);
  expect(await checkpoint(...argv)).toEqual({
    status: 1,
    stdout: `Deleted 2 checkpoints:\n  ${paths.join("\n  ")}\n`,
    stderr: expect.stringMatching(/-gone: .*\nerror: 1 of 3 checkpoints could not be deleted\.\n$/),
  });
  expect(await remaining()).toEqual([]);
});

test("delete blames a wrong key once, and not the checkpoints", async () => {
  const { paths } = await local(["a", "b"]);
  setEnv({ TINKER_API_KEY: "tml-wrong" });
  expect(await checkpoint("delete", ...paths, "--dry-run")).toEqual({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(/^error: .*TINKER_API_KEY.*\n$/),
  });
});

test("delete --run-id takes only what matches every filter", async () => {
  const checkpoints = [
    ["weights/early", "2026-11-01T00:00:00Z"],
    ["weights/match", "2026-11-02T00:30:00+01:00"],
    ["sampler_weights/other", "2026-11-01T12:00:00Z"],
    ["weights/late", "2026-11-02T00:00:00"],
    ["weights/unknown", "yesterday"],
  ].map(([id, time]) => ({ checkpoint_id: id, checkpoint_type: "training", tinker_path: `tinker://r/${id}`, time }));
  const server = await scripted({ "training_runs/r/checkpoints": always({ checkpoints }) });
  const argv = ["delete", "--run-id", "r", "--type", "weights", "--after", "2026-11-01", "--before", "2026-11-02"];
  expect((await checkpoint(...argv, "--dry-run")).stdout).toBe(
    "Would delete 1 checkpoint:\n  tinker://r/weights/match\n",
  );
  await checkpoint(...argv, "-y");
  expect(server.requests.filter(({ method }) => method === "DELETE").map(({ route }) => route)).toEqual([
    "training_runs/r/checkpoints/weights/match",
  ]);
});
