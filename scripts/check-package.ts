// Installs the package as users get it, in empty projects outside the checkout, and uses it there. It needs the registry.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const OTHER_RUNTIMES = { "bun@1.5.0": ["bun"], "deno@2.9.6": ["deno", "run", "-A"] };
const { version, exports, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const EXAMPLE = /```ts\n(.*?)```/s.exec(readFileSync("README.md", "utf8"))?.[1] ?? "";
const scratch = mkdtempSync(join(tmpdir(), "tinkex-package-"));

// Neither runtime is to look for updates or report on itself.
Object.assign(process.env, { DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" });

function run(cwd: string, command: string, ...args: string[]): string {
  console.log(`> ${command} ${args.join(" ")}`.slice(0, 160));
  try {
    return execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe", timeout: 600_000 }).trim();
  } catch (error) {
    throw new Error(`${(error as Error).message}\n${Reflect.get(error as Error, "stdout")}`);
  }
}
const npx = (cwd: string, ...args: string[]): string => run(cwd, "npx", "--no", "--", ...args);
const install = (cwd: string, ...names: string[]): string => run(cwd, "npm", "install", "--no-audit", ...names);

function pack(): string {
  run(".", "npm", "pack", "--pack-destination", scratch);
  const tarball = join(scratch, `tinkex-${version}.tgz`);
  const files = run(".", "tar", "-tzf", tarball).split("\n");
  const beside = files.map((path) => path.replace("package/", "")).filter((path) => !path.startsWith("dist/"));
  assert.deepEqual(beside.sort(), ["README.md", "openapi.yaml", "package.json", "tinker.proto"]);
  npx(".", "publint", "--strict", tarball);
  npx(".", "attw", "--profile", "esm-only", tarball);
  return tarball;
}

function useFrom(name: string, source: string): string {
  const project = join(scratch, name);
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  install(project, source);
  assert.doesNotMatch(readFileSync(join(project, "package-lock.json"), "utf8"), /hasInstallScript/);
  for (const peer of ["ai", "@opentelemetry"]) assert(!existsSync(join(project, "node_modules", peer)), peer);
  writeFileSync(join(project, "readme.js"), EXAMPLE);
  assert.equal(run(project, "node", "readme.js"), "Oslo.");
  assert.match(npx(project, "tinkex", "--version"), new RegExp(version));
  return project;
}

function checkLoading(project: string): void {
  const entries = Object.keys(exports).map((path) => `tinkex${path.slice(1)}`);
  const modules = JSON.stringify(entries.filter((entry) => !entry.endsWith(".json")));
  // The permission model refuses any file outside the packages, and any child process or worker.
  const flag = process.allowedNodeEnvironmentFlags.has("--permission") ? "--permission" : "--experimental-permission";
  writeFileSync(join(project, "all.js"), `for (const entry of ${modules}) await import(entry);`);
  run(project, "node", flag, `--allow-fs-read=${project}/*`, "all.js");
  if (Reflect.get(process.features, "require_module"))
    run(project, "node", "-e", `${modules}.forEach((entry) => require(entry))`);
}

function checkTypes(project: string): void {
  install(
    project,
    ...["typescript", "@types/node", "ai", "zod"].map((name) => `${name}@${devDependencies[name]}`),
    "@types/json-schema",
  );
  copyFileSync("test/package/consumer.ts", join(project, "consumer.ts"));
  writeFileSync(join(project, "readme.ts"), EXAMPLE);
  for (const [module, moduleResolution] of [
    ["nodenext", "nodenext"],
    ["esnext", "bundler"],
  ]) {
    const compilerOptions = { module, moduleResolution, target: "es2022", strict: true, noEmit: true };
    writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    npx(project, "tsc");
  }
}

function checkRuntimes(project: string): void {
  install(project, ...Object.keys(OTHER_RUNTIMES));
  // A script has to end by itself there too.
  writeFileSync(join(project, "unclosed.js"), EXAMPLE.replace("await service.close();", ""));
  for (const command of Object.values(OTHER_RUNTIMES)) {
    for (const file of ["readme.js", "unclosed.js"]) assert.equal(npx(project, ...command, file), "Oslo.");
  }
}

try {
  const project = useFrom("tarball", pack());
  checkLoading(project);
  checkTypes(project);
  checkRuntimes(project);
  // This installs the last commit, not the working tree.
  useFrom("git", `git+${pathToFileURL(resolve("."))}`);
  console.log("The package works as installed.");
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
