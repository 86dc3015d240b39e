import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../../src/runtime/core/text.js";
import { generate } from "./generate.js";
import { SourceError } from "./spec.js";

const OUT = "src/generated";

/** An editor's byte-order mark or line ends must not show up as drift. */
function read(path: string): string {
  if (!existsSync(path)) throw new SourceError(`${path} is missing. Run this from the project's root.`);
  const text = decodeText(readFileSync(path));
  if (text === undefined) throw new SourceError(`${path} is not text. Save it as UTF-8.`);
  return text;
}

async function main([flag, ...rest]: string[]): Promise<void> {
  if ((flag && flag !== "--check") || rest.length > 0) throw new SourceError("Usage: npm run codegen [-- --check]");
  const files = await generate(read("openapi.yaml"), read("tinker.proto"));
  const present = existsSync(OUT) ? readdirSync(OUT) : [];
  const stale = [...new Set([...files.keys(), ...present])].filter(
    (name) => !files.has(name) || !present.includes(name) || read(join(OUT, name)) !== files.get(name),
  );
  if (flag && stale.length > 0) {
    throw new SourceError(`${OUT} is out of date: ${stale.join(", ")}. Run \`npm run codegen\`.`);
  }
  mkdirSync(OUT, { recursive: true });
  for (const name of stale) {
    const text = files.get(name);
    if (text === undefined) rmSync(join(OUT, name), { recursive: true });
    else writeFileSync(join(OUT, name), text);
  }
  console.log(stale.length > 0 ? `Updated ${stale.join(", ")} in ${OUT}.` : `${OUT} is up to date.`);
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  if (!(error instanceof SourceError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
