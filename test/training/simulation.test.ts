import { createHash } from "node:crypto";
import { TinkerError } from "tinkex";
import { expect, test } from "vitest";
import { datum, prompt, serviceFor } from "../support/clients.js";
import { seededRandom, virtualClock } from "../support/clock.js";
import { directServer } from "../support/direct.js";

const STEPS = 4;
const OUTAGE_MS = 600_000;

/** Every bit of a checkpoint's weights and optimizer state. */
function bitsOf({ adapter, optimizer }) {
  const arrays = [adapter, optimizer].flatMap(({ tensors }) =>
    Object.values(tensors).map(({ data }) => Buffer.from(data.buffer)),
  );
  return createHash("sha256").update(Buffer.concat(arrays)).update(String(optimizer.step)).digest("hex");
}

/** Issues every step before awaiting any, with saves and samples between them, and moves to a new model halfway. */
async function pipelinedRun(service, arm) {
  let training = await service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 2, seed: 3 });
  arm(training);
  const results = [];
  for (let step = 1; step <= STEPS; step++) {
    const data = [1, 2, 3].map((i) => datum(10 * step + i, 2));
    const loss = (logprobs) => ({ loss: logprobs[0][0], gradients: logprobs });
    const pass =
      step === 3
        ? training.forwardBackwardCustom({ data, loss })
        : training.forwardBackward({ data, loss_fn: "cross_entropy" });
    results.push(
      pass.then(({ metrics }) => metrics["loss:sum"]),
      training.optimStep({ learning_rate: 0.01 * step }),
      training.saveState({ name: `step-${step}` }).then(() => "saved"),
    );
    if (step === 1) {
      const sample = (sampler) => sampler.sample(prompt(1, { sampling_params: { max_tokens: 2, seed: 1 } }));
      results.push(
        training
          .saveWeightsAndGetSamplingClient()
          .then(sample)
          .then(({ sequences }) => sequences[0].logprobs),
      );
    }
    if (step === 2) {
      await Promise.all(results);
      training = await service.createTrainingClientFromState({
        path: `tinker://${training.modelId}/weights/step-2`,
        optimizer: true,
      });
    }
  }
  return Promise.all(results);
}

async function simulate(seed, schedule, meddle) {
  const time = virtualClock(seed);
  const random = seededRandom(seed * 7919);
  const coin = () => random() < 0.5;
  const config = {
    fwdbwd_max_chunk_len: 2,
    pjwt_auth_enabled: coin(),
    parallel_fwdbwd_chunks: coin(),
    sample_use_retrieve_futures: coin(),
  };
  const injected = [];
  const next = schedule(random, time);
  let armed = false;
  const faults = (request) => {
    const fault = armed ? next(request) : undefined;
    if (fault) injected.push(fault);
    return fault;
  };
  const server = directServer({ config, faults, tokenLifetimeMs: 400_000 });
  const { service } = serviceFor(server, {
    fetch: server.fetch,
    encoding: coin() ? "auto" : "json",
    outageMs: OUTAGE_MS,
  });
  const arm = (training) => {
    meddle?.(training);
    armed = true;
  };
  const outcome = await time.run(pipelinedRun(service, arm), 3 * 3_600_000).catch((error) => error);
  await time.run(service.close(), 3 * 3_600_000);
  const checkpoints = Object.fromEntries(
    server.state.checkpoints.all().map((checkpoint) => [checkpoint.name, bitsOf(checkpoint)]),
  );
  return { outcome, checkpoints, injected };
}

const pick = (random, list) => list[Math.floor(random() * list.length)];

const passingFault = (random) =>
  pick(random, [
    { drop: "before" },
    { drop: "after" },
    { drop: "during" },
    { delayMs: random() * 20_000 },
    // Applied only after the client has given up on it and sent it again.
    { delayMs: 130_000 },
    { status: pick(random, [408, 429, 500, 502, 503, 504]), applied: random() < 0.5 },
    { status: 429, headers: { "retry-after": "20" } },
    { status: 200, body: "<html><title>Gateway</title></html>", applied: random() < 0.5 },
    { status: 400, body: "" },
    { pause: { kind: pick(random, ["capacity", "rate_limit", "billing"]), ms: random() * 120_000 } },
  ]);

/** Up to a third of all requests go wrong, tokens are revoked, and for a few minutes nothing may get through. */
function passingFaults(random, time) {
  const [rate, darkFrom, darkMs] = [0.05 + random() * 0.3, random() * 60_000, random() < 0.3 ? random() * 200_000 : 0];
  let revocations = 1;
  return () => {
    if (time.now > darkFrom && time.now < darkFrom + darkMs) return { drop: pick(random, ["before", "after"]) };
    if (random() < 0.03 && revocations-- > 0) return { expireTokens: true };
    return random() < rate ? passingFault(random) : undefined;
  };
}

const noFaults = () => () => undefined;
let reference;
const cleanRun = async () => {
  reference ??= await simulate(1, noFaults);
  return reference;
};

test("runs without faults agree, whatever the flags and the encoding", async () => {
  const clean = await cleanRun();
  expect(new Set(Object.values(clean.checkpoints)).size).toBe(STEPS);
  for (const seed of [2, 3, 4, 5]) expect(await simulate(seed, noFaults)).toEqual(clean);
});

const seeds = (from, length) => Array.from({ length }, (_, i) => from + i);

test.each(seeds(100, 200))("with passing faults, schedule %d ends with the same weights, bit for bit", async (seed) => {
  const clean = await cleanRun();
  const { outcome, checkpoints } = await simulate(seed, passingFaults);
  expect(outcome).toEqual(clean.outcome);
  expect(checkpoints).toEqual(clean.checkpoints);
});

test.each(seeds(500, 60))(
  "with a lasting fault, schedule %d ends in a typed error and leaves no other weights",
  async (seed) => {
    const clean = await cleanRun();
    const { outcome, checkpoints } = await simulate(seed, (random, time) => {
      const passing = passingFaults(random, time);
      const victim = pick(random, ["forwardBackward", "optimStep", "retrieveFuture"]);
      const from = 2 + Math.floor(random() * 3);
      const fault = pick(random, [
        { drop: "before" },
        { drop: "after" },
        { status: 503 },
        { status: 403 },
        { status: 403, applied: true },
        { status: 410 },
        { status: 402 },
        { status: 200, body: "garbage" },
      ]);
      return (request) => (request.operation === victim && request.count >= from ? fault : passing(request));
    });
    expect(outcome).toBeInstanceOf(TinkerError);
    expect(clean.checkpoints).toMatchObject(checkpoints);
  },
);

test("the schedules do inject faults, and one step too many would show", async () => {
  const clean = await cleanRun();
  expect((await simulate(100, passingFaults)).injected.length).toBeGreaterThan(3);
  const doubled = await simulate(1, noFaults, (training) => training.optimStep({}));
  expect(doubled.checkpoints["step-4"]).not.toBe(clean.checkpoints["step-4"]);
});
