import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { mlflow, readRun, tensorboard, trainSupervised } from "tinkex/train";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../support/scratch.js";
import { abortingAt, conversations, trainingSetup } from "../train/support.js";
import { condaEnvironment } from "./oracles.js";

// TensorBoard 2.20 imports pkg_resources, which setuptools 81 removed.
const [board, flow] = await Promise.all([
  condaEnvironment("tensorboard", ["tensorboard=2.20.0", "setuptools<81"]),
  condaEnvironment("mlflow", ["mlflow=3.10.1"]),
]);

/** Starts a server on loopback for the rest of the test, and resolves to its URL once `readyPath` answers. */
async function serve({ bin, env }, program, args, readyPath) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  // Both servers start children, so each gets a process group that can be ended as a whole.
  const child = spawn(bin(program), [...args, "--host", "127.0.0.1", "--port", String(port)], {
    env: { ...env, MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false" },
    cwd: scratch(),
    detached: true,
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  onTestFinished(() => void (child.exitCode === null && process.kill(-child.pid, "SIGKILL")));
  const url = `http://127.0.0.1:${port}`;
  const isReady = async () => child.exitCode !== null || (await fetch(url + readyPath).catch(() => {}))?.ok;
  await vi.waitUntil(isReady, { timeout: 240_000, interval: 500 });
  expect(child.exitCode, log).toBeNull();
  return url;
}

const getJson = async (url, query) => (await fetch(`${url}?${new URLSearchParams(query)}`)).json();

/** Trains 8 steps, some of them twice because a save fails. Resolves to a function that gives the final losses. */
async function trainWithReplay(createLogger) {
  const setup = await trainingSetup();
  const params = () => ({
    ...setup.params,
    data: conversations,
    evalData: conversations,
    steps: 8,
    evalEvery: 2,
    evaluators: { quiz: () => ({ "pass@4": 0.5 }) },
    loggers: [createLogger()],
  });
  await expect(trainSupervised(...abortingAt(1, params()))).rejects.toThrow("enough");
  setup.fault = ({ operation }) => (operation === "saveWeights" ? { status: 400 } : undefined);
  await expect(trainSupervised(...abortingAt(5, params()))).rejects.toThrow();
  const interrupted = await readRun(setup.params.directory);
  expect(interrupted.metrics.at(-1).step).toBeGreaterThan(interrupted.resumeFrom.step + 2);
  setup.fault = undefined;
  expect((await trainSupervised(params())).warnings).toEqual([]);
  const { metrics } = await readRun(setup.params.directory);
  return (type) => metrics.filter((entry) => entry.type === type).map(({ step, metrics }) => [step, metrics.loss]);
}

test.each(["true", "false"])("TensorBoard shows each step of a resumed run once (load_fast %s)", async (fast) => {
  const logs = scratch();
  const losses = await trainWithReplay(() => tensorboard(join(logs, "a")));
  const url = await serve(board, "tensorboard", ["--logdir", logs, "--load_fast", fast], "/data/runs");
  const points = async (tag) =>
    (await getJson(`${url}/data/plugin/scalars/scalars`, { run: "a", tag })).map(([, step, value]) => [step, value]);
  await vi.waitFor(
    async () => {
      for (const [tag, type] of Object.entries({ "train/loss": "step", "eval/loss": "eval" })) {
        const shown = (await points(tag)).map(([step, loss]) => [step, Math.fround(loss)]);
        expect(shown).toEqual(losses(type).map(([step, loss]) => [step, Math.fround(loss)]));
      }
    },
    { timeout: 30_000, interval: 500 },
  );
  expect(losses("step")).toHaveLength(8);
  expect(await points("eval/quiz/pass@4")).toEqual([0, 2, 4, 6, 8].map((step) => [step, 0.5]));
});

test("MLflow gets one run across resumes, and accepts any name and value", async () => {
  const store = ["--backend-store-uri", `sqlite:///${join(scratch(), "mlflow.db")}`];
  const url = await serve(flow, "mlflow", ["server", "--workers", "1", ...store], "/health");
  const api = `${url}/api/2.0/mlflow`;
  const headers = { "content-type": "application/json" };
  const post = async (route, body) =>
    (await fetch(`${api}/${route}`, { method: "POST", headers, body: JSON.stringify(body) })).json();
  async function runsOf(experiment_name) {
    const { experiment } = await getJson(`${api}/experiments/get-by-name`, { experiment_name });
    return (await post("runs/search", { experiment_ids: [experiment.experiment_id] })).runs;
  }

  const losses = await trainWithReplay(() => mlflow({ url, experiment: "a & b" }));
  const [run, ...others] = await runsOf("a & b");
  expect([run.info.status, others]).toEqual(["FINISHED", []]);
  expect(run.data.params).toContainEqual({ key: "lora.rank", value: "2" });
  expect(run.data.metrics).toContainEqual(expect.objectContaining({ key: "eval/quiz/pass_at_4", value: 0.5, step: 8 }));
  const query = { run_id: run.info.run_id, metric_key: "train/loss", max_results: 100 };
  const { metrics } = await getJson(`${api}/metrics/get-history`, query);
  // MLflow cannot delete a value, so it has replayed steps twice.
  expect([...new Map(metrics.map(({ step, value }) => [step, value]))].sort()).toEqual(losses("step"));

  const names = ["a+b", "a//b/", "../x", "größe 😀", "x".repeat(300), ...Array.from({ length: 1500 }, (_, i) => i)];
  const values = { ...Object.fromEntries(names.map((name) => [name, 1])), nan: Number.NaN, inf: -Infinity };
  const start = { directory: scratch(), settings: { ...values, long: "y".repeat(7000) }, step: 0, steps: 1 };
  async function logOddRun() {
    const logger = mlflow({ url });
    logger.start(start);
    logger.log({ type: "step", step: 1, metrics: values });
    await logger.close("failed");
    return runsOf("tinkex");
  }
  const [odd] = await logOddRun();
  expect([odd.info.status, odd.data.metrics.length, odd.data.params.length]).toEqual(["FAILED", 1507, 1508]);
  await post("runs/delete", { run_id: odd.info.run_id });
  expect((await logOddRun()).map(({ info }) => info.run_id === odd.info.run_id)).toEqual([false]);
});
