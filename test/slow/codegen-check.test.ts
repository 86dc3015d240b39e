import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { runNode } from "../support/process.js";
import { scratch } from "../support/scratch.js";

test("--check passes on what is committed however the spec was saved, and fails on drift without writing", async () => {
  const cwd = scratch();
  for (const path of ["src/generated", "tinker.proto"]) cpSync(path, join(cwd, path), { recursive: true });
  const source = readFileSync("openapi.yaml", "utf8");
  const check = () => runNode([resolve("scripts/codegen/main.ts"), "--check"], { cwd });

  writeFileSync(join(cwd, "openapi.yaml"), `\ufeff${source.replaceAll("\n", "\r\n")}`);
  expect(await check()).toMatchObject({ status: 0, stderr: "" });

  const spec = parse(source);
  spec.components.schemas.Health.properties.uptime = { type: "number" };
  writeFileSync(join(cwd, "openapi.yaml"), stringify(spec));
  writeFileSync(join(cwd, "src/generated/stray.ts"), "");
  expect(await check()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("out of date: schemas.ts, types.ts, stray.ts"),
  });
  expect(readFileSync(join(cwd, "src/generated/types.ts"), "utf8")).not.toContain("uptime");
});
