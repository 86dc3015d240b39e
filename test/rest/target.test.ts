import { mkdirSync, readdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { rename } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { failure } from "../support/clients.js";
import { contents, inAnHour, scriptedDownload, URLS, WEIGHTS } from "./support.js";

vi.mock("node:fs/promises", async (original) => {
  const real = await original();
  return { ...real, rename: vi.fn(real.rename) };
});

const file = Buffer.from("new");
const OLD = { "adapter_config.json": "{}", [WEIGHTS]: "old" };

function fill(directory, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
}

test("a folder appears only when it is complete, with missing parents", async () => {
  const { download, parent, server, store } = await scriptedDownload({ file });
  server.script[URLS] = [{ json: { urls: { "./z": store.url, "a/b": store.url }, expires: inAnHour() } }];
  const directory = join(parent, "deep", "out");
  const visible = [];
  const onProgress = () => visible.push(readdirSync(dirname(directory)).includes("out"));
  expect(await download({ directory, onProgress })).toEqual({ directory, files: ["a/b", "z"] });
  expect(new Set(visible)).toEqual(new Set([false]));
  expect(contents(parent)).toEqual({ "deep/out/a/b": "new", "deep/out/z": "new" });
});

test("an empty folder is used, and a full one is kept unless asked, and until the new one is complete", async () => {
  const { download, directory, parent, server } = await scriptedDownload({ file }, [{}, { status: 404 }]);
  mkdirSync(directory);
  await download();
  fill(directory, OLD);
  const asked = server.requests.length;
  expect((await failure(download())).message).toMatch(/exists and is not empty.*pass overwrite: true/);
  expect(server.requests).toHaveLength(asked);
  expect((await failure(download({ overwrite: true }))).status).toBe(404);
  expect(contents(directory)).toEqual(OLD);
  await download({ overwrite: true });
  expect(contents(parent)).toEqual({ [`out/${WEIGHTS}`]: "new" });
  expect(readdirSync(parent)).toEqual(["out"]);
});

test.each([
  [1, /no space left.*Free some space/, "out"],
  [2, /What it held is now in .*tinkex-previous/, ".tinkex-previous"],
])("the old folder survives when %i renames fail", async (count, message, place) => {
  const { download, directory, parent } = await scriptedDownload({ file });
  fill(directory, OLD);
  const full = Object.assign(new Error("ENOSPC: no space left on device, rename"), {
    code: "ENOSPC",
    syscall: "rename",
  });
  rename.mockImplementationOnce(rename.getMockImplementation());
  for (let i = 0; i < count; i++) rename.mockRejectedValueOnce(full);
  const error = await failure(download({ overwrite: true }));
  expect(error).toMatchObject({ code: "file", category: "user", message: expect.stringMatching(message) });
  expect(readdirSync(parent)).toEqual([expect.stringContaining(place)]);
  expect(contents(join(parent, readdirSync(parent)[0]))).toEqual(OLD);
});

test("what appears at the target during the download is kept", async () => {
  const { download, directory, parent } = await scriptedDownload({ file });
  expect((await failure(download({ onProgress: () => fill(directory, { mine: "1" }) }))).message).toMatch(/exists/);
  expect(contents(parent)).toEqual({ "out/mine": "1" });
});

test("a link to a folder stays a link", async () => {
  const { download, directory, parent } = await scriptedDownload({ file });
  fill(join(parent, "real"), OLD);
  symlinkSync("real", directory);
  await download({ overwrite: true });
  expect([readlinkSync(directory), contents(join(parent, "real"))]).toEqual(["real", { [WEIGHTS]: "new" }]);
});

test("overwrite replaces only a checkpoint's folder, and is not suggested for any other", async () => {
  const { download, parent, server } = await scriptedDownload({ file });
  for (const folder of ["work", "work/here", "repo"]) fill(join(parent, folder), OLD);
  fill(parent, { "repo/.git/HEAD": "", "notes/thesis.txt": "mine" });
  symlinkSync(homedir(), join(parent, "home"));
  const cwd = vi.spyOn(process, "cwd").mockReturnValue(join(parent, "work/here"));
  onTestFinished(() => cwd.mockRestore());
  const before = contents(parent);
  for (const [directory, why] of Object.entries({
    ".": "is the working directory",
    "..": "holds the working directory",
    "../../home": "is the home directory",
    "../../repo": "is a Git repository",
    "../../notes": "holds no checkpoint",
    "../../notes/thesis.txt": "is a file",
    "../../notes/thesis.txt/a": "A part of that path is a file",
  })) {
    for (const overwrite of [true, false]) {
      const error = await failure(download({ directory, overwrite }));
      expect(error).toMatchObject({ code: "file", message: expect.stringContaining(why) });
    }
  }
  expect([contents(parent), server.requests]).toEqual([before, []]);
});

test.each(
  [
    ...["../x", "a/../../x", "/x", "a\\..\\..\\x", "C:x", ".. /x", "nul.txt", "a\u001b[2J", "", "."].map((name) => [
      name,
    ]),
    ["A", "./a"],
    [],
  ].map((names) => [names]),
)("the file names %j are refused before any download", async (names) => {
  const { download, parent, server, store } = await scriptedDownload({ file });
  const urls = Object.fromEntries(names.map((name) => [name, store.url]));
  server.script[URLS] = [{ json: { urls, expires: inAnHour() } }];
  const error = await failure(download());
  expect(error.message).toMatch(/^[ -~]*was refused[ -~]*$/);
  expect([readdirSync(parent), store.requests]).toEqual([[], []]);
});

test.each(["file:///weights", "data:,x", "/relative", "http://me:pw@127.0.0.1:1/"])(
  "the URL %s is refused",
  async (url) => {
    const { download, server, store } = await scriptedDownload({ file });
    server.script[URLS] = [{ json: { urls: { a: store.url, b: url }, expires: inAnHour() } }];
    expect((await failure(download())).message).toMatch(/^The URL for "b" (is not an HTTP URL|holds a user)/);
    expect(store.requests).toEqual([]);
  },
);

test("a trace is written whole, and replaces a file only when asked", async () => {
  const { rest, time, parent, server, store } = await scriptedDownload({ file }, [{ status: 404 }, { status: 403 }]);
  server.script["sessions/s/trace_export"] = () => ({ json: { status: "ready", url: store.url } });
  const target = join(parent, "s.pftrace");
  const save = (more) => time.run(rest.downloadSessionTrace({ session_id: "s", file: target, ...more }));
  writeFileSync(target, "old");
  expect((await failure(save())).message).toContain("exists");
  expect((await failure(save({ file: parent, overwrite: true }))).message).toContain("is a folder");
  expect((await failure(save({ overwrite: true }))).status).toBe(404);
  expect(readFileSync(target, "utf8")).toBe("old");
  expect(await save({ overwrite: true, onProgress: store.onProgress })).toEqual({ file: target });
  expect(contents(parent)).toEqual({ "s.pftrace": "new" });
  expect(store.progress.at(-1)).toEqual({ file: "s.pftrace", loadedBytes: 3, totalBytes: 3 });
});
