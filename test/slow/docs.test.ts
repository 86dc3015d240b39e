import { resolve } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { PAGES, read } from "../package/pages.js";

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
