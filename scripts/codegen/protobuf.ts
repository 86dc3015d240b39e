import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { SourceError } from "./spec.js";

const TEMPLATE = { version: "v2", plugins: [{ local: "protoc-gen-es", out: ".", opt: ["target=ts"] }] };

/** Runs buf in a folder of its own, where it cannot pick up the `.proto` files of installed packages. */
export function emitProtobuf(proto: string): string {
  const cwd = mkdtempSync(join(tmpdir(), "tinkex-codegen-"));
  try {
    writeFileSync(join(cwd, "tinker.proto"), proto);
    writeFileSync(join(cwd, "buf.gen.yaml"), JSON.stringify(TEMPLATE));
    const PATH = join(import.meta.dirname, "../../node_modules/.bin") + delimiter + process.env.PATH;
    // The shell is for Windows, where both programs are .cmd files.
    const buf = spawnSync("buf generate", { cwd, env: { ...process.env, PATH }, shell: true, encoding: "utf8" });
    if (buf.status !== 0) throw new SourceError(buf.stderr.trim());
    return readFileSync(join(cwd, "tinker_pb.ts"), "utf8");
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

export const messageNames = (proto: string): Set<string> =>
  new Set(Array.from(proto.matchAll(/^\s*message\s+(\w+)/gm), ([, name = ""]) => name));
