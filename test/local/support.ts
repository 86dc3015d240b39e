import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export const TINY = { base_model: "tinkex/tiny", rank: 2 };

export function scratch() {
  const directory = mkdtempSync(join(tmpdir(), "tinkex-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Every file below a directory, with its bytes in base64. */
export const snapshot = (directory) =>
  Object.fromEntries(
    readdirSync(directory, { recursive: true })
      .filter((name) => statSync(join(directory, name)).isFile())
      .map((name) => [name, readFileSync(join(directory, name), "base64")]),
  );
