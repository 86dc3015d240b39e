import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** An empty folder, by its real path, that is removed after the test. */
export function scratch() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "tinkex-")));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
