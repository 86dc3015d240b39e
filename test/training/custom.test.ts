import { setImmediate } from "node:timers/promises";
import { checkGradients, ModelInput } from "tinkex";
import { describe, expect, test } from "vitest";
import { batch, datum, deferred, failure, flags, localService, scriptedTraining, thrown } from "../support/clients.js";

const wire = (server) =>
  server
    .to("forward_backward", "optim_step", "save_weights")
    .map(({ route, json }) => `${json.forward_only ? "forward" : route} ${json.seq_id}`);
const sum = (values) => values.flat().reduce((total, value) => total + value, 0);
const squares = (logprobs) => ({
  loss: sum(logprobs.map((row) => row.map((p) => p * p))),
  gradients: logprobs.map((row) => row.map((p) => 2 * p)),
});
const custom = (loss = squares, size = 1) => ({ data: batch(size).data, loss });

test.each(["protobuf", "json"])("a custom cross-entropy leaves the built-in one's weights (%s)", async (encoding) => {
  const { service } = await localService({ config: { fwdbwd_max_chunk_len: 2 } }, { encoding });
  const weights = [
    [0, 1, 0.25],
    [1, 1, 2],
    [0.5, 0, 1],
  ];
  const data = weights.map((row, i) => {
    const { model_input, loss_fn_inputs } = datum(10 * i + 1);
    return { model_input, loss_fn_inputs: { ...loss_fn_inputs, weights: row } };
  });
  const loss = (logprobs) => ({
    loss: -sum(logprobs.map((row, i) => row.map((p, j) => p * weights[i][j]))),
    gradients: weights.map((row) => Float64Array.from(row, (w) => -w)),
  });
  async function train(pass) {
    const training = await service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 2, seed: 1 });
    const steps = [1, 2, 3].map(() => Promise.all([pass(training), training.optimStep({ learning_rate: 0.01 })]));
    const losses = (await Promise.all(steps)).map(([{ metrics }]) => metrics["loss:sum"]);
    return { losses, after: (await training.forward({ data, loss_fn: "cross_entropy" })).loss_fn_outputs };
  }
  const builtIn = await train((training) => training.forwardBackward({ data, loss_fn: "cross_entropy" }));
  const ours = await train((training) => training.forwardBackwardCustom({ data, loss }));
  expect(ours.after).toEqual(builtIn.after);
  expect(ours.losses).toEqual(builtIn.losses.map((value) => expect.closeTo(value, 4)));
  expect(ours.losses[2]).toBeLessThan(ours.losses[0]);
});

test("the second pass carries the negated gradients, and the result the loss and its metrics", async () => {
  const { server, training } = await scriptedTraining();
  const spans = [{ type: "prompt_tokens", sequence_id: "q", offset: 0, length: 2 }];
  const target_tokens = [
    [1, 2],
    [3, 4],
  ];
  const data = [
    {
      model_input: ModelInput.fromTokens([7, 8]),
      loss_fn_inputs: { target_tokens, mine: [1] },
      model_input_spans: spans,
    },
  ];
  const { metrics } = await training.forwardBackwardCustom({
    data,
    loss: async (logprobs) => ({ ...squares(logprobs), metrics: { margin: 0.5 } }),
  });
  expect(metrics).toEqual({ "loss:sum": 30, "surrogate_loss:sum": 1, margin: 0.5 });
  const sent = server.to("forward_backward").map(({ json }) => json.data[0]);
  expect(sent.map(({ loss_fn_inputs }) => loss_fn_inputs.weights)).toEqual([
    { data: [0, 0, 0, 0], dtype: "float32", shape: [2, 2] },
    { data: [-2, -4, -6, -8], dtype: "float32", shape: [2, 2] },
  ]);
  for (const { loss_fn_inputs, model_input_spans } of sent) {
    expect([Object.keys(loss_fn_inputs), model_input_spans]).toEqual([["target_tokens", "weights"], spans]);
  }
});

test("it holds the queue until its second pass is accepted, while the rest of the program may go on calling", async () => {
  const { time, server, training } = await scriptedTraining(
    flags({ fwdbwd_max_chunk_len: 1, parallel_fwdbwd_chunks: false }),
  );
  const release = deferred();
  const calls = [training.forwardBackwardCustom(custom((logprobs) => release.then(() => squares(logprobs)), 2))];
  await time.advance(1000);
  calls.push(training.optimStep({}));
  await time.advance(1000);
  expect(wire(server)).toEqual(["forward 1", "forward 2"]);
  server.script.retrieve_future = () => ({ hang: true });
  release.resolve();
  await time.advance(0);
  expect(wire(server).slice(2)).toEqual(["forward_backward 3", "forward_backward 4", "optim_step 5"]);
  for (const call of calls) call.catch(() => {});
});

test("calling the same client from inside the loss throws, also after an await, and other clients work", async () => {
  const { service, server, training } = await scriptedTraining();
  const other = await service.createLoraTrainingClient({ base_model: "b" });
  const later = deferred();
  let afterwards;
  const messages = [];
  const loss = async (logprobs) => {
    messages.push(thrown(() => training.optimStep({})).message);
    await other.optimStep({});
    messages.push(thrown(() => training.saveState({ name: "a" })).message);
    afterwards = later.then(() => training.saveState({ name: "a" }));
    return squares(logprobs);
  };
  server.script["poll m:1"] = [
    {
      json: {
        loss_fn_output_type: "",
        loss_fn_outputs: [{ logprobs: { data: [1, 2, 3], dtype: "float32" } }],
        metrics: {},
      },
    },
  ];
  await training.forwardBackwardCustom(custom(loss));
  expect(messages).toEqual([
    expect.stringContaining("optimStep was called from inside a custom loss"),
    expect.stringContaining("saveState was called from inside a custom loss"),
  ]);
  later.resolve();
  expect(await afterwards).toMatchObject({ path: "tinker://m/weights/a" });
});

describe("the client halts without a second pass or a step, and a rescue save goes through", () => {
  async function halted(loss, options, meanwhile) {
    const { time, server, service, training, warnings } = await scriptedTraining();
    const calls = [training.forwardBackwardCustom(custom(loss), options), training.optimStep({})];
    await time.advance(0);
    meanwhile?.();
    const [first, step] = await time.run(Promise.allSettled(calls));
    expect(step.reason.code).toBe("training_halted");
    server.script["poll m:2"] = [{ delayMs: 30_000 }];
    await time.run(training.saveState({ name: "rescue" }));
    expect([wire(server), warnings("sequence_gap")]).toEqual([["forward 1", "save_weights 2"], []]);
    await time.run(service.close());
    return { error: first.reason, status: server.to("sessions/s/finish")[0].json.reason.type };
  }

  test("when the loss throws", async () => {
    const error = new RangeError("mine");
    expect(await halted(() => Promise.reject(error))).toEqual({ error, status: "errored" });
  });

  test("when the call is aborted while its loss never ends", async () => {
    const stop = new AbortController();
    const outcome = await halted(deferred, { signal: stop.signal }, () => stop.abort("enough"));
    expect(outcome).toEqual({ error: "enough", status: "interrupted" });
  });

  test.each([
    [undefined, "loss() is missing"],
    [{ loss: Number.NaN, gradients: [[0, 0, 0]] }, "loss().loss must be "],
    [{ loss: 1, gradients: [] }, "loss().gradients has 0 lists for 1 datums"],
    [{ loss: 1, gradients: [[0, 0]] }, "loss().gradients[0] has 2 values for 3 logprobs"],
    [{ loss: 1, gradients: [[0, 1e39, 0]] }, "loss().gradients[0][1] must be "],
    [{ loss: 1, grads: [[0, 0, 0]] }, "loss().grads is not a known field"],
  ])("when the loss gives %j", async (result, message) => {
    const { error } = await halted(() => result);
    expect(error).toMatchObject({ code: "validation", message: expect.stringContaining(message) });
  });
});

test("its second pass is not sent once an earlier call has failed", async () => {
  const { time, server, training } = await scriptedTraining({
    "poll m:1": [{ delayMs: 1000, json: { error: "Out of memory" } }],
  });
  const release = deferred();
  const calls = [
    training.forwardBackward(batch()),
    training.forwardBackwardCustom(custom((logprobs) => release.then(() => squares(logprobs)))),
  ];
  const outcomes = await time.run(Promise.allSettled(calls));
  release.resolve();
  await setImmediate();
  await time.advance(1000);
  expect(outcomes.map(({ reason }) => reason.code)).toEqual(["request_failed", "training_halted"]);
  expect(wire(server)).toEqual(["forward_backward 1", "forward 2"]);
});

test("logprobs that do not match the targets never reach the loss", async () => {
  const json = { loss_fn_output_type: "", loss_fn_outputs: [{}], metrics: {} };
  const { training } = await scriptedTraining({ "poll m:1": [{ json }] });
  expect(await failure(training.forwardBackwardCustom(custom(() => expect.unreachable())))).toMatchObject({
    code: "invalid_response",
    message: expect.stringContaining("0 logprobs for the 3 targets of data[0]"),
  });
});

test.each([
  [{ data: [], loss: squares }, "data is empty"],
  [{ data: [datum()], loss: "ppo" }, "loss must be a function"],
  [{ data: [datum(), null], loss: squares }, "data[1] must be "],
  [{ data: [{ ...datum(), loss_fn_inputs: {} }], loss: squares }, "data[0].loss_fn_inputs.target_tokens is missing"],
  [{ data: [{ ...datum(), loss_fn_inputs: { target_tokens: [1] } }], loss: squares }, "model_input has 3 tokens"],
])("bad params throw at once and leave the client usable (%#)", async (params, message) => {
  const { training } = await scriptedTraining();
  expect(thrown(() => training.forwardBackwardCustom(params)).message).toContain(message);
  await training.optimStep({});
});

describe("checkGradients", () => {
  const logprobs = [[-0.5, -2], Float32Array.of(-1, -3, -0.25)];

  test("passes right gradients, also zero ones beside a large loss", async () => {
    await expect(checkGradients(squares, logprobs)).resolves.toBeUndefined();
    const flat = (rows) => ({ loss: 1e6 + 1e-9 * sum(rows), gradients: rows.map((row) => row.map(() => 1e-9)) });
    await expect(checkGradients(flat, logprobs)).resolves.toBeUndefined();
  });

  test("names a wrong one, with both values", async () => {
    const wrong = (rows) => {
      const result = squares(rows);
      result.gradients[1][1] *= 1.01;
      return result;
    };
    expect((await failure(checkGradients(wrong, logprobs))).message).toContain(
      "gradients[1][1] is -6.0600000000000005, but the loss changes at the rate -6 there",
    );
  });

  test("tries a bounded number of a large batch, and not the same position of every datum", async () => {
    const many = Array.from({ length: 20 }, () => Array(50).fill(-1));
    let runs = 0;
    await checkGradients((rows) => ++runs && squares(rows), many, { maxChecks: 20 });
    expect(runs).toBe(41);
    const wrongLate = (rows) => ({
      ...squares(rows),
      gradients: rows.map((row) => row.map((p, j) => (j < 25 ? 2 * p : 0))),
    });
    await failure(checkGradients(wrongLate, many, { maxChecks: 20 }));
  });
});
