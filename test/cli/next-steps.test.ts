// What a user does after a run: estimate the rest of it, and give its directory to other commands.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, save } from "../train/data/support.js";
import { jsonOf, local, setEnv } from "./servers.js";
import { tinkex } from "./support.js";

const train = (out) => [
  "train",
  "sft",
  "--data",
  save("a.csv", "prompt,completion\n1,a\n"),
  "--rank",
  "1",
  "--steps",
  "3",
  "-o",
  out,
];

test("a dry run of a resume uses the stored prices, and says what has been spent", async () => {
  const argv = [...train(folder()), "--local"];
  const prices = save("prices.json", JSON.stringify({ train: 1000, prefill: 1, cached_prefill: 1, sample: 1 }));
  const stopped = await jsonOf(...argv, "--prices", prices, "--cost-budget", "0.03");
  expect(stopped).toMatchObject({ status: "out_of_budget", step: 1, tokens_spent: 21 });
  const { cost, assumptions } = await jsonOf(...argv, "--cost-budget", "1", "--dry-run");
  expect(cost).toBeCloseTo(0.063, 9);
  expect(assumptions.join()).not.toContain("refused");
  expect(assumptions.at(-1)).toContain("has already used 21 tokens ($0.021)");
});

test("after npx, the suggested commands begin with npx, except in JSON", async () => {
  const argv = [...train(folder()), "--local"];
  expect((await tinkex(argv)).stdout).toContain("\n  tinkex report ");
  setEnv({ npm_command: "exec", npm_lifecycle_script: "'tinkex'" });
  expect((await tinkex(argv)).stdout).toContain("\n  npx tinkex report ");
  expect((await jsonOf(...argv)).report_command).toMatch(/^tinkex report /);
});

test("sample and export take a run's directory", async () => {
  await local();
  const out = folder();
  const { sampler_path } = await jsonOf(...train(out), "-m", "tinkex/tiny");
  const sample = async (model) =>
    (await jsonOf("sample", "-m", model, "--max-tokens", "3", "--seed", "1", "1")).sequences[0].logprobs;
  expect(await sample(out)).toEqual(await sample(sampler_path));
  expect(await sample(out)).not.toEqual(await sample("tinkex/tiny"));
  const exported = await tinkex(["checkpoint", "export", out, "--to", "peft", "-o", join(out, "adapter")]);
  expect(exported.stderr).toContain("tinkex/tiny exists only inside");
});

test("export names the adapter inside the folder that a download was given", async () => {
  const inside = join(folder(), "run_weights_final");
  mkdirSync(inside);
  writeFileSync(join(inside, "adapter_config.json"), "{}");
  const { status, stderr } = await tinkex(["checkpoint", "export", join(inside, ".."), "--to", "peft"]);
  expect([status, stderr]).toEqual([1, expect.stringContaining(`such as ${inside}`)]);
});

test("sampling a local run on another server says which server has its checkpoint", async () => {
  const out = folder();
  await tinkex([...train(out), "--local"]);
  await local();
  const { status, stderr } = await tinkex(["sample", "-m", out, "1"]);
  expect([status, stderr]).toEqual([1, expect.stringContaining(`tinkex serve --dir ${join(out, "server")}`)]);
});
