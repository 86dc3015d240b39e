// test/fixtures/released-programs holds programs written against the first release, and release.json lists what that
// release had. `npm run test:package` compiles and runs them. These tests keep them complete and unchanged.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const FOLDER = "test/fixtures/released-programs";
const read = (...path) => readFileSync(join(FOLDER, ...path), "utf8");
const release = JSON.parse(read("release.json"));

test("the examples are the release's, byte for byte", () => {
  const gitId = (text) =>
    createHash("sha1")
      .update(`blob ${Buffer.byteLength(text)}\0${text}`)
      .digest("hex");
  const ids = readdirSync(join(FOLDER, "examples")).map((name) => [name, gitId(read("examples", name))]);
  expect(Object.fromEntries(ids)).toEqual(release.examples);
});

// The programs are compiled with noUnusedLocals, so a name that is imported is also used.
test.each(Object.entries(release.exports))(
  "the programs import every name that %s exported, and no other",
  (entry, names) => {
    const programs = readdirSync(FOLDER).filter((name) => name.endsWith(".ts"));
    const imports = programs.flatMap((name) => [...read(name).matchAll(/^import \{([^}]*)\} from "(.*)";/gm)]);
    const imported = imports
      .filter(([, , from]) => from === entry)
      .flatMap(([, list]) => list.match(/\w+(?=\s*(,|$))/g));
    expect([...new Set(imported)].sort()).toEqual(names);
  },
);
