import { expect, test } from "vitest";
import { KEY, localService } from "../support/clients.js";
import { built, runNode } from "../support/process.js";
import { scriptedServer } from "../support/scripted.js";

const start = (args, env) => runNode([built("examples/quickstart.js"), ...args], { env });

test("npm start teaches the local model, whatever service the environment names", async () => {
  const paid = await scriptedServer();
  const { stdout, stderr, status } = await start([], { TINKER_BASE_URL: paid.baseUrl, TINKER_API_KEY: KEY });
  const losses = Array.from(stdout.matchAll(/step +\d+ +([\d.]+)/g), ([, loss]) => Number(loss));
  expect({ status, stderr, requests: paid.requests }).toEqual({ status: 0, stderr: "", requests: [] });
  expect(stdout).toMatch(/Before training: 0 of 12[\s\S]*After training: 12 of 12/);
  expect(losses.at(-1)).toBeLessThan(losses[0] / 100);
});

test("with --model it uses the named service, and fails if the model has not learnt", async () => {
  const { server } = await localService({
    faults: ({ operation }) => operation === "forwardBackward" && { status: 403, body: { detail: "No training" } },
  });
  expect(
    await start(["--model", "tinkex/tiny"], { TINKER_BASE_URL: server.baseUrl, TINKER_API_KEY: server.apiKey }),
  ).toMatchObject({ status: 1, stderr: expect.stringContaining("No training") });

  // This server accepts every step, and its samples never change.
  const idle = await scriptedServer();
  expect(await start(["--model", "tinkex/tiny"], { TINKER_BASE_URL: idle.baseUrl, TINKER_API_KEY: KEY })).toMatchObject(
    { status: 1, stderr: "The model did not learn the answers.\n" },
  );
  expect(idle.to("optim_step")).toHaveLength(40);
});

test("--model needs an explicit URL", async () => {
  expect(await start(["--model", "a/b"], { TINKER_BASE_URL: "" })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Name it in TINKER_BASE_URL"),
  });
});
