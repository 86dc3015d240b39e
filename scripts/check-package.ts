// Installs the package as users get it, in empty projects outside the checkout, and uses it there. It needs the registry.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const OTHER_RUNTIMES = { "bun@1.5.0": ["bun"], "deno@2.9.6": ["deno", "run", "-A"] };
const { version, exports, bin, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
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

/** The suite runs the source. Here each part that is loaded on demand runs from the build. */
async function checkCommands(project: string): Promise<void> {
  const tinkex = (line: string): string => npx(project, "tinkex", ...line.split(" "));
  writeFileSync(join(project, "sft.csv"), "prompt,completion\nHi,Hello\n");
  writeFileSync(join(project, "dpo.csv"), "prompt,chosen,rejected\nHi,Hello,Go away\n");
  assert.equal(JSON.parse(tinkex("data check sft.csv -m tinkex/tiny -f json")).rows, 1);
  for (const kind of ["sft", "dpo"]) {
    tinkex(`train ${kind} --data ${kind}.csv --local --steps 2 --out ${kind}`);
    assert(existsSync(join(project, kind, "loss.svg")));
  }

  await using server = await startServer(project);
  const served = (line: string): string => tinkex(`${line} --base-url ${server.baseUrl}`);
  const { sampler_path: path, state_path } = JSON.parse(
    served("train sft --data sft.csv -m tinkex/tiny --steps 2 --out served -f json"),
  );
  assert.match(served("auth status"), /accepted/);
  assert(served("checkpoint list").includes(path));
  served(`sample -m ${path} --max-tokens 2 Hi`);
  served(`checkpoint download ${state_path} -o weights`);
  assert.notDeepEqual(readdirSync(join(project, "weights")), []);
}

async function startServer(project: string): Promise<{ baseUrl: string } & AsyncDisposable> {
  const args = [join(project, "node_modules/tinkex", bin.tinkex), "serve", "--port", "0", "-f", "json"];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
  const [line] = await Promise.race([once(child.stdout, "data"), once(child, "close")]);
  const { base_url: baseUrl, api_key } = JSON.parse(line);
  process.env.TINKER_API_KEY = api_key;
  return { baseUrl, [Symbol.asyncDispose]: async () => void child.kill() };
}

/** They stand for the loops and the AI SDK model. */
function checkExamples(project: string): void {
  cpSync("examples", join(project, "examples"), { recursive: true });
  for (const name of ["rl", "agent"]) run(project, resolve("node_modules/.bin/tsx"), `examples/${name}.ts`);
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
  // A script must end by itself there too.
  writeFileSync(join(project, "unclosed.js"), EXAMPLE.replace("await service.close();", ""));
  for (const command of Object.values(OTHER_RUNTIMES)) {
    for (const file of ["readme.js", "unclosed.js"]) assert.equal(npx(project, ...command, file), "Oslo.");
  }
}

try {
  const project = useFrom("tarball", pack());
  checkLoading(project);
  await checkCommands(project);
  checkTypes(project);
  checkExamples(project);
  checkRuntimes(project);
  // This installs the last commit, not the working tree.
  useFrom("git", `git+${pathToFileURL(resolve("."))}`);
  console.log("The package works as installed.");
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
