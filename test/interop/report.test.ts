import { statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { exchange, MARKUP, writeLongRun, writeMarkupRun, writeRun } from "../cli/report-runs.js";
import { tinkex } from "../cli/support.js";
import { runNode } from "../support/process.js";
import { scratch } from "../support/scratch.js";
import { chromium, npmPackages } from "./oracles.js";

const [executablePath, packages] = await Promise.all([chromium(), npmPackages("browser", ["playwright-core@1.64.1"])]);
const playwright = await packages.load("playwright-core");
// No host name resolves, so the browser itself contacts nothing either.
const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"];
const browser = await playwright.chromium.launch({ executablePath, args });
afterAll(() => browser.close());

/** Writes a report and opens it offline. `problems` collects errors, policy violations and requests. */
async function open(argv, { command = tinkex, width = 1360 } = {}) {
  const file = join(scratch(), "report.html");
  const { status, stderr } = await command(["report", ...argv, "-o", file]);
  expect(status, stderr).toBe(0);
  const page = await browser.newPage({ offline: true, viewport: { width, height: 900 } });
  onTestFinished(() => page.close());
  const [problems, url] = [[], pathToFileURL(file).href];
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url() !== url && problems.push(request.url()));
  await page.goto(url);
  return { page, problems, file, texts: (selector) => page.locator(selector).allTextContents() };
}

/** Three steps with one group each, whose rewards are 0 to the step's number. One attempt of step 2 fails. */
const smallRun = (directory, scale = 1) =>
  writeRun(directory, {
    metrics: [1, 2, 3].map((step) => ({ type: "step", step, reward: step * scale })),
    episodesOf: (step) => [
      ...Array.from({ length: step + 1 }, (_, i) => ({ messages: exchange(`q${step}`, `a${step}.${i}`), reward: i })),
      ...(step === 2 ? [{ error: "Timed out." }] : []),
    ],
  });

test("attempts stand side by side, and filters choose the groups", async () => {
  const { page, problems, texts } = await open([smallRun(scratch())]);
  await page.locator("#groups button").last().click();
  expect(await texts(".attempt pre")).toEqual(["a3.3", "a3.2", "a3.1", "a3.0"]);
  const boxes = await Promise.all((await page.locator(".attempt").all()).map((attempt) => attempt.boundingBox()));
  expect([new Set(boxes.map(({ y }) => y)).size, new Set(boxes.map(({ x }) => x)).size]).toEqual([1, 4]);

  async function filtered(change) {
    await page.click("#clear");
    await change();
    return [await texts("#groups p"), await texts(".attempt:not(.unmatched) pre")];
  }
  expect(await filtered(() => page.fill("#step-to", "1"))).toEqual([["q1"], ["a1.1", "a1.0"]]);
  expect(await filtered(() => page.fill("#reward-from", "2"))).toEqual([["q2", "q3"], ["a2.2"]]);
  expect(await filtered(() => page.selectOption("#outcome", "failed"))).toEqual([["q2"], ["Failed: Timed out."]]);
  expect(await filtered(() => page.fill("#text", "A3.1"))).toEqual([["q3"], ["a3.1"]]);
  expect(await filtered(() => page.selectOption("#phase", "evaluation"))).toEqual([[], []]);
  expect(problems).toEqual([]);
});

test("charts show the values under the pointer, and the legend hides a run", async () => {
  const root = scratch();
  // In a process of its own, because tsx compiles the page's script differently from the test runner.
  const command = (argv) => runNode(["src/cli/main.ts", ...argv]);
  const { page, problems, texts } = await open([smallRun(join(root, "a")), smallRun(join(root, "b"), 10)], { command });
  expect(await texts(".readout span")).toEqual(["3", "30"]);
  await page.locator("g.curve-0 circle").first().hover({ force: true });
  expect(await texts("figcaption span, .readout span")).toEqual(["step 1", "1", "10"]);
  await page.getByRole("checkbox", { name: "b" }).uncheck();
  expect(await page.locator("figure g:visible").evaluateAll((all) => all.map((g) => g.classList[0]))).toEqual([
    "curve-0",
  ]);
  await page.selectOption("#run", "1");
  expect(await texts("#groups .run")).toEqual(["b · Step 1", "b · Step 2", "b · Step 3"]);
  expect(problems).toEqual([]);
});

test("markup in a run stays text, and the policy blocks what the page does not need", async () => {
  const { page, problems, texts } = await open([writeMarkupRun(scratch()), "--title", MARKUP]);
  expect(await texts(".attempt pre")).toEqual([`Failed: ${MARKUP}`, MARKUP, MARKUP, `${MARKUP}(${MARKUP})`]);
  expect(await texts("h1, #warnings li p, figcaption b")).toEqual([MARKUP, MARKUP, MARKUP]);
  expect(await page.evaluate("[window.ran, document.images.length, document.scripts.length]")).toEqual([
    undefined,
    0,
    2,
  ]);
  expect(problems).toEqual([]);
  await expect(page.evaluate('document.body.innerHTML = "<b>"')).rejects.toThrow("TrustedHTML");
  await expect(page.evaluate('fetch("data:,x")')).rejects.toThrow("Failed to fetch");
});

test("a version 1 run and an evaluation fit a phone's screen", async () => {
  const episodesOf = () => [{ messages: exchange("q", "a".repeat(500)), reward: 1 }];
  const evaluation = writeRun(scratch(), { metrics: [{ type: "eval", step: 0, loss: 1 }], episodesOf });
  const { page, problems, texts } = await open(["test/fixtures/run-v1", evaluation], { width: 390 });
  expect(await texts("figcaption b")).toEqual(["loss", "learning_rate", "tokens"]);
  expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
  expect(problems).toEqual([]);
});

test("a run of 5,000 steps makes a small page that loads quickly", async () => {
  const run = writeLongRun(scratch(), { steps: 5000, groups: 2, replyLength: 1500 });
  const { page, problems, file, texts } = await open([run]);
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  await page.reload();
  const { metrics } = await session.send("Performance.getMetrics");
  const cpuSeconds = metrics.find(({ name }) => name === "TaskDuration").value;
  console.log(`5,000 steps: ${statSync(file).size} bytes, ${cpuSeconds.toFixed(2)} s of CPU to load`);
  expect([statSync(file).size < 10.5e6, cpuSeconds < 2]).toEqual([true, true]);
  expect((await texts("#episodes .note"))[0]).toContain("of the 84,016 saved episodes");
  await page.click("#next");
  expect((await texts("#count"))[0]).toMatch(/^51–100 of/);
  await page.selectOption("#outcome", "failed");
  expect(await texts("#count")).toEqual(["50 groups"]);
  expect(problems).toEqual([]);
});
