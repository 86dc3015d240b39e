import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { table } from "../../src/cli/output/table.js";
import { TINY } from "../local/support.js";
import { scratch } from "../support/scratch.js";
import { always, cells, jsonOf, local, scripted } from "./servers.js";
import { tinkex } from "./support.js";

test("model list filters in any case", async () => {
  await local();
  expect((await tinkex(["model", "list", "TINY"])).stdout).toBe(
    "NAME         CONTEXT  TRAINABLE  SAMPLEABLE\ntinkex/tiny     4096  yes        yes\n",
  );
  expect(await jsonOf("model", "list", "qwen")).toEqual([]);
});

test("columns line up under wide and combining characters", () => {
  expect(table(["日本", "e\u0301"], { name: String, b: () => "x" })).toBe("NAME  B\n日本  x\ne\u0301     x");
});

test("run list has a limit and columns, and run info describes one", async () => {
  const { service, run, paths } = await local(["a"]);
  const { modelId: newer } = await service.createLoraTrainingClient(TINY);
  const limited = await tinkex(["run", "list", "--limit", "1"]);
  expect(cells(limited.stdout)).toEqual([
    ["ID", "MODEL", "LORA", "UPDATED", "STATUS"],
    [newer, "tinkex/tiny", "rank 2", expect.stringMatching(/^[\d-]{10}T[\d:]{8}Z$/), "ok"],
  ]);
  expect(limited.stderr).toMatch(/There are more/);
  const all = await tinkex(["run", "list", "--limit", "0", "-c", "checkpoint, id"]);
  expect([cells(all.stdout).flat(), all.stderr]).toEqual([["CHECKPOINT", "ID", "-", newer, "weights/a", run], ""]);
  expect(Object.fromEntries(cells((await tinkex(["run", "info", run])).stdout))).toMatchObject({
    Run: run,
    "Last checkpoint": paths[0],
    "Metadata team": "search",
  });
});

test("session list describes sessions where the server can, and otherwise names them", async () => {
  const { run } = await local();
  expect(await jsonOf("session", "list")).toEqual([{ session_id: run.split(":")[0] }]);
  const status = { type: "client_finished", reason: { type: "errored" } };
  const session = { session_id: "s", created_at: "2026-11-01T09:00:00.123456+01:00", owner: "o", project_id: "p" };
  await scripted({ "sessions/search": always({ sessions: [{ ...session, status, checkpoints_count: 3 }] }) });
  expect(cells((await tinkex(["session", "list"])).stdout)[1]).toEqual([
    "s",
    "-",
    "2026-11-01T08:00:00Z",
    "errored",
    "3",
  ]);
});

test("session export-trace prints the URL, or downloads and replaces only when forced", async () => {
  const server = await scripted({ "/trace": [{ text: "first" }, { text: "second" }] });
  const url = `${server.baseUrl}/trace`;
  server.script["sessions/s/trace_export"] = always({ status: "ready", url });
  const exported = (...more) => tinkex(["session", "export-trace", "s", ...more]);
  expect((await exported("--url-only")).stdout).toBe(`${url}\n`);
  const file = join(scratch(), "s.pftrace");
  expect((await exported("-o", file)).stdout).toBe(`Wrote ${file}\n`);
  expect(await exported("-o", file)).toMatchObject({ status: 1, stderr: expect.stringContaining("pass --force") });
  expect(readFileSync(file, "utf8")).toBe("first");
  await exported("-o", file, "--force");
  expect(readFileSync(file, "utf8")).toBe("second");
});
