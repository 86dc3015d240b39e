import { readdirSync, readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { expect, test } from "vitest";

/** What each folder may import beside itself. */
const ALLOWED = {
  generated: [],
  runtime: ["generated"],
  chat: ["generated", "runtime"],
  train: ["index.ts", "chat", "generated", "runtime"],
  "ai-sdk": ["index.ts", "chat", "runtime"],
  local: ["generated", "runtime"],
  cli: ["index.ts", "api.ts", "generated", "runtime", "chat", "train", "local"],
  "index.ts": ["generated", "runtime"],
  "api.ts": ["generated", "runtime"],
};

const files = readdirSync("src", { recursive: true }).filter((name) => name.endsWith(".ts"));
const top = (file) => file.split(sep)[0];
const target = (file, specifier) =>
  specifier.startsWith(".") ? relative("src", join("src", file, "..", specifier.replace(/\.js$/, ".ts"))) : specifier;
const matches = (file, pattern) =>
  Array.from(readFileSync(join("src", file), "utf8").matchAll(pattern), ([, specifier]) => target(file, specifier));

test("imports point one way", () => {
  const crossings = files.flatMap((file) =>
    matches(file, /(?:from |import\()"(\.[^"]+)"/g)
      .filter((imported) => top(imported) !== top(file) && !ALLOWED[top(file)].includes(top(imported)))
      .map((imported) => `${file} -> ${imported}`),
  );
  expect(crossings).toEqual([]);
});

test("train and ai-sdk use the clients as any user would, and share only helpers that know nothing of them", () => {
  const shared = [
    "index",
    "chat/index",
    "generated/client",
    "runtime/errors",
    "runtime/schema",
    "runtime/async/abort",
    "runtime/files/atomic",
    "runtime/files/text",
  ].map((name) => join(`${name}.ts`));
  const reaches = files
    .filter((file) => ["train", "ai-sdk"].includes(top(file)))
    .flatMap((file) =>
      matches(file, /(?:from |import\()"(\.[^"]+)"/g)
        .filter((imported) => top(imported) !== top(file) && !shared.includes(imported))
        .map((imported) => `${file} -> ${imported}`),
    );
  expect(reaches).toEqual([]);
});

test.each([
  ["index.ts", ["openapi-fetch"]],
  ["api.ts", ["openapi-fetch"]],
  [join("chat", "index.ts"), ["@huggingface/jinja"]],
])("importing %s loads only the packages %j", (entry, packages) => {
  const loaded = new Set([entry]);
  for (const file of loaded) {
    if (files.includes(file))
      for (const imported of matches(file, /^(?:import|export) (?!type )[^;]*? from "([^"]+)"/gm)) loaded.add(imported);
  }
  expect([...loaded].filter((name) => !files.includes(name) && !name.startsWith("node:"))).toEqual(packages);
});
