import * as fs from "node:fs";
import * as promises from "node:fs/promises";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { diskError, replaceFile, writeAtomically } from "../../src/runtime/core/files.js";
import { virtualClock } from "../support/clock.js";
import { scratch } from "../support/scratch.js";

vi.mock("node:fs", { spy: true });
vi.mock("node:fs/promises", { spy: true });

const { platform } = process;
const runOn = (value) => Object.defineProperty(process, "platform", { value });
afterEach(() => {
  runOn(platform);
  vi.resetAllMocks();
});

const systemError = (code, syscall, path) =>
  Object.assign(new Error(`${code}: failed, ${syscall}`), { code, syscall, path });
const throwing = (code, syscall) => () => {
  throw systemError(code, syscall);
};

describe("a rename that a virus scanner blocks", () => {
  const blocked = throwing("EPERM", "rename");

  test("is retried on Windows", async () => {
    runOn("win32");
    const path = join(scratch(), "file");
    vi.mocked(fs.renameSync).mockImplementationOnce(blocked).mockImplementationOnce(blocked);
    writeAtomically(path, "first");
    expect(fs.readFileSync(path, "utf8")).toBe("first");
    vi.mocked(promises.rename).mockImplementationOnce(blocked).mockImplementationOnce(blocked);
    await replaceFile(path, "second");
    expect(fs.readFileSync(path, "utf8")).toBe("second");
  });

  test.each([
    ["win32", 9],
    ["linux", 1],
  ])("fails on %s after %d attempts", async (system, attempts) => {
    runOn(system);
    vi.mocked(promises.rename).mockImplementation(blocked);
    await expect(virtualClock().run(replaceFile(join(scratch(), "file"), ""))).rejects.toMatchObject({ code: "EPERM" });
    expect(promises.rename).toHaveBeenCalledTimes(attempts);
  });
});

test("a directory that cannot be flushed is an error only if the disk failed", () => {
  const writeWith = (code) => () => {
    vi.mocked(fs.fsyncSync).mockReturnValueOnce().mockImplementationOnce(throwing(code, "fsync"));
    writeAtomically(join(scratch(), "file"), "");
  };
  expect(writeWith("EINVAL")).not.toThrow();
  expect(writeWith("EIO")).toThrow("EIO");
});

test("a read-only disk is named, although a recursive mkdir reports ENOENT", () => {
  const root = scratch();
  const cause = systemError("ENOENT", "mkdir", join(root, "a", "b"));
  expect(diskError("save", cause).message).toContain("(ENOENT");
  vi.mocked(fs.accessSync).mockImplementation((path) => throwing(path === root ? "EROFS" : "ENOENT", "access")());
  expect(diskError("save", cause)).toMatchObject({
    problem: "Could not save (EROFS: failed).",
    hint: "That disk is read-only. Choose another place.",
  });
});
