// Writes test/package/tinkex.api.md, the declarations of all that the built package exports. --check only compares.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";

const ENTRY = resolve("dist/surface.d.ts");
const { exports }: { exports: Record<string, { types?: string }> } = JSON.parse(readFileSync("package.json", "utf8"));

// API Extractor takes one entry point, so ours become the namespaces of one.
const lines = Object.entries(exports).flatMap(([path, { types }]) => {
  const name = `tinkex${path.slice(1)}`.replace(/\W/g, "_");
  return types
    ? `import * as ${name} from "${types.replace("dist/", "").replace(".d.ts", ".js")}";\nexport { ${name} };`
    : [];
});
writeFileSync(ENTRY, lines.join("\n"));
try {
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve("package.json"),
    configObject: {
      projectFolder: resolve("."),
      mainEntryPointFilePath: ENTRY,
      newlineKind: "lf",
      compiler: {
        overrideTsconfig: {
          compilerOptions: { strict: true, target: "es2023", module: "nodenext", types: ["node"], skipLibCheck: true },
          files: [ENTRY],
        },
      },
      apiReport: {
        enabled: true,
        reportFolder: "test/package",
        reportTempFolder: "node_modules/.cache",
        includeForgottenExports: true,
      },
      messages: { compilerMessageReporting: { default: { logLevel: "error" as never } } },
    },
  });
  const localBuild = !process.argv.includes("--check");
  if (!Extractor.invoke(config, { localBuild, printApiReportDiff: !localBuild }).succeeded) {
    console.error("If the public API was meant to change, run `npm run surface` and commit the report.");
    process.exitCode = 1;
  }
} finally {
  rmSync(ENTRY);
}
