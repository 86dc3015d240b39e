import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { expect, test, vi } from "vitest";
import { built, runScript } from "../support/process.js";
import { ID, startHub } from "./hub.js";

const INDEX = JSON.stringify(pathToFileURL(built("src/runtime/tokenizer/index.js")).href);

test("worker threads load their own tokenizers, racing for one cache", async () => {
  await startHub();
  const code = `(async () => {
    const { loadTokenizer } = await import(${INDEX});
    require("node:worker_threads").parentPort.postMessage((await loadTokenizer("${ID}")).encode("ab<end>"));
  })()`;
  const answers = await Promise.all([0, 1].map(() => once(new Worker(code, { eval: true }), "message")));
  expect(answers.flat()).toEqual([
    [256, 257],
    [256, 257],
  ]);
});

test("a script stays alive through a retry's wait, and then ends by itself", async () => {
  const hub = await startHub();
  hub.intercept = (_, response) => hub.requests.length === 1 && response.writeHead(503, { "retry-after": "0.1" }).end();
  const code = `import(${INDEX}).then(({ loadTokenizer }) => loadTokenizer("${ID}")).then((t) => console.log(t.decode([256])))`;
  expect(await runScript(code)).toEqual({ stdout: "ab\n", stderr: "", status: 0 });
});

test("the library is imported by the first load, and undici only by a download", async () => {
  const imported: string[] = [];
  for (const name of ["@huggingface/tokenizers", "undici"]) {
    vi.doMock(name, (original) => {
      imported.push(name);
      return original();
    });
  }
  const { loadTokenizer, resolveTokenizerId } = await import("../../src/runtime/tokenizer/index.js");
  await resolveTokenizerId(ID);
  expect(imported).toEqual([]);
  await loadTokenizer("tinkex/tiny");
  expect(imported).toEqual(["@huggingface/tokenizers"]);
  await startHub();
  await loadTokenizer(ID);
  expect(imported).toContain("undici");
});
