import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";

const PAGES = [
  "README.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => join("docs", name)),
];
const read = (path) => readFileSync(path, "utf8");

/** Compiles each source as a module in the project's root, with the project's settings. */
function errorsIn(sources) {
  const { options } = ts.getParsedCommandLineOfConfigFile(
    "tsconfig.json",
    { moduleDetection: ts.ModuleDetectionKind.Force },
    ts.sys,
  );
  const files = new Map(sources.map(([name, text]) => [resolve(`${name.replaceAll("/", "-")}.ts`), text]));
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => files.get(resolve(path)) ?? ts.sys.readFile(path);
  const program = ts.createProgram([...files.keys()], options, host);
  const problems = [...files.keys()].flatMap((path) => ts.getPreEmitDiagnostics(program, program.getSourceFile(path)));
  return problems.map((problem) => ts.formatDiagnostic(problem, host).trim());
}

test("every TypeScript block of the README and the docs compiles by itself", () => {
  const blocks = PAGES.flatMap((page) =>
    Array.from(read(page).matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```/gms), ([, code], i) => [
      `${page}-${i + 1}`,
      code,
    ]),
  );
  expect(blocks.length).toBeGreaterThan(20);
  const wrong = ["wrong", 'import { ServiceClient } from "tinkex"; new ServiceClient({ apikey: "" });'];
  expect(errorsIn([...blocks, wrong])).toEqual([expect.stringMatching(/^wrong\.ts.*apikey/)]);
});

test("every link between the pages leads to a page and a heading, and the README lists every page", () => {
  const anchorsOf = (page) =>
    Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((page) =>
    Array.from(read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)).flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
  expect(PAGES.slice(1).filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});
