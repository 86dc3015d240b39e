import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { batch, datum, deferred, failure, flags, scriptedTraining, thrown } from "../support/clients.js";

const ROUTES = [
  "forward_backward",
  "forward",
  "optim_step",
  "save_weights",
  "save_weights_for_sampler",
  "save_weights_external",
];
/** What has reached the server, as `route seq_id`. */
const wire = (server) => server.to(...ROUTES).map(({ route, json }) => `${route} ${json.seq_id}`);
const refusal = { status: 403, json: { detail: "Not allowed" } };
const serverFailure = { json: { error: "NonFiniteInTensor", category: "user" } };
const pending = () => ({ status: 408, delayMs: 30_000 });

describe("calls reach the server in order", () => {
  test("awaited or not, and without waiting for results", async () => {
    const release = deferred();
    const { time, server, training } = await scriptedTraining();
    server.script.retrieve_future = () => ({ until: release });
    const calls = [
      training.forwardBackward(batch()),
      training.optimStep({}),
      training.saveState({ name: "a" }),
      training.forward(batch()),
      training.saveWeightsAndGetSamplingClient(),
      training.saveWeightsExternal({ name: "a" }),
      training.forwardBackward(batch()),
    ];
    await time.advance(0);
    expect(wire(server)).toEqual([
      "forward_backward 1",
      "optim_step 2",
      "save_weights 3",
      "forward_backward 4",
      "save_weights_for_sampler 5",
      "save_weights_external 6",
      "forward_backward 7",
    ]);
    expect(server.to("forward_backward").map(({ json }) => json.forward_only)).toEqual([false, true, false]);
    release.resolve();
    await Promise.all(calls);
  });

  test("each only once the one before has been accepted", async () => {
    const { time, server, training } = await scriptedTraining({
      forward_backward: [{ status: 503 }, { drop: true }, { delayMs: 5000 }],
    });
    await time.run(Promise.all([training.forwardBackward(batch()), training.optimStep({})]));
    expect(wire(server)).toEqual([...Array(3).fill("forward_backward 1"), "optim_step 2"]);
    expect(server.to("optim_step")[0].at).toBe(server.to("forward_backward")[2].at + 5000);
  });

  test("and each model counts for itself", async () => {
    const { server, service, training } = await scriptedTraining();
    const other = await service.createLoraTrainingClient({ base_model: "b" });
    for (const client of [training, other, training]) await client.optimStep({});
    expect(wire(server)).toEqual(["optim_step 1", "optim_step 1", "optim_step 2"]);
  });
});

describe("arguments", () => {
  test.each(["protobuf", "json"])("are captured during the call (%s)", async (encoding) => {
    const { time, server, training } = await scriptedTraining({ optim_step: [{ delayMs: 1000 }] }, { encoding });
    const [tokens, weights] = [Int32Array.of(1, 2), [1, 1]];
    const data = [
      {
        model_input: { chunks: [{ type: "encoded_text", tokens }] },
        loss_fn_inputs: { target_tokens: tokens, weights },
      },
    ];
    const [adam, save, headers] = [
      { learning_rate: 0.5 },
      { name: "a", user_metadata: { step: "1" } },
      { "x-step": "1" },
    ];
    const calls = [
      training.optimStep({}),
      training.forwardBackward({ data, loss_fn: "cross_entropy" }),
      training.optimStep(adam, { headers }),
      training.saveState(save),
    ];
    tokens.fill(9);
    weights.fill(0);
    data.push(datum());
    Object.assign(adam, { learning_rate: 9 });
    Object.assign(save.user_metadata, { step: "9" });
    Object.assign(headers, { "x-step": "9" });
    await time.run(Promise.all(calls));
    const [{ json }] = server.to("forward_backward");
    expect((json.forward_backward_input ?? json).data).toMatchObject([
      {
        model_input: { chunks: [{ tokens: [1, 2] }] },
        loss_fn_inputs: { target_tokens: { data: [1, 2] }, weights: { data: [1, 1] } },
      },
    ]);
    expect(server.to("optim_step")[1]).toMatchObject({
      headers: { "x-step": "1" },
      json: { adam_params: { learning_rate: 0.5 } },
    });
    expect(server.to("save_weights")[0].json.user_metadata).toEqual({ step: "1" });
  });

  test("that are bad throw at once, and leave the client as it was", async () => {
    const { server, training } = await scriptedTraining();
    const bad = [
      () => training.forwardBackward({ data: [], loss_fn: "cross_entropy" }),
      () => training.forward({ data: [datum()], loss_fn: "ppo" }),
      () => training.forwardBackward(batch(), { signal: "stop" }),
      () => training.optimStep({ learning_rate: -1 }),
      () => training.optimStep({}, { headers: { "x-a": "\n" } }),
      () => training.saveState({}),
      () => training.saveWeightsForSampler({ name: "a", ttl_seconds: 1 }),
      () => training.saveWeightsExternal({ name: "a/b" }),
      () => training.saveWeightsAndGetSamplingClient({ name: "a" }),
    ];
    for (const call of bad) expect(thrown(call).code).toBe("validation");
    await training.optimStep({});
    expect(wire(server)).toEqual(["optim_step 1"]);
  });
});

describe("sequence numbers", () => {
  test("a resend has the same seq_id and the same bytes", async () => {
    const { time, server, training } = await scriptedTraining({
      forward_backward: [{ drop: true }, { hang: true }, { status: 502 }, { cut: true }],
    });
    await time.run(training.forwardBackward(batch(3)));
    const sent = server.to("forward_backward");
    expect(sent).toHaveLength(5);
    expect(new Set(sent.map(({ body, headers }) => body.toString("hex") + headers["x-idempotency-key"])).size).toBe(1);
  });

  test("are taken at the head of the queue, so a call that leaves it takes none", async () => {
    const { time, server, training } = await scriptedTraining({ optim_step: [{ delayMs: 1000 }] });
    const controller = new AbortController();
    const [first, save, last] = [
      training.optimStep({}),
      training.saveState({ name: "a" }, { signal: controller.signal }),
      training.optimStep({}),
    ];
    controller.abort("later");
    await expect(save).rejects.toBe("later");
    await time.run(Promise.all([first, last, training.saveState({ name: "a" })]));
    expect(wire(server)).toEqual(["optim_step 1", "optim_step 2", "save_weights 3"]);
  });

  test("one that has been on the wire never goes to another call", async () => {
    const { server, training } = await scriptedTraining({ save_weights: [refusal] });
    await failure(training.saveState({ name: "a" }));
    await training.optimStep({});
    expect(wire(server)).toEqual(["save_weights 1", "optim_step 2"]);
  });
});

describe("the client halts", () => {
  const FAILURES = [
    ["is refused", { forward_backward: [refusal] }, "api_status"],
    ["runs out of retries", { forward_backward: () => ({ status: 503 }) }, "api_status"],
    ["fails on the server", { "poll m:1": [serverFailure] }, "request_failed"],
    ["loses its result", { "poll m:1": [{ status: 410 }] }, "result_expired"],
    ["gets an unusable result", { "poll m:1": () => ({ bytes: Buffer.of(10, 200) }) }, "invalid_response"],
  ];

  test.each(FAILURES)("when a gradient call %s, and never submits it under a new seq_id", async (_, script, code) => {
    const { time, server, training } = await scriptedTraining(script);
    const cause = await failure(time.run(training.forwardBackward(batch())));
    expect(cause).toMatchObject({ code, message: expect.stringContaining("this client has halted") });
    for (const call of [training.optimStep({}), training.forwardBackward(batch())]) {
      const error = await failure(call);
      expect(error.code).toBe("training_halted");
      expect(error.cause).toBe(cause);
      expect(error.message).not.toContain("recalled");
    }
    expect(new Set(wire(server))).toEqual(new Set(["forward_backward 1"]));
  });

  test("when a step fails", async () => {
    const { training } = await scriptedTraining({ "poll m:1": [serverFailure] });
    await failure(training.optimStep({}));
    expect(await failure(training.forwardBackward(batch()))).toMatchObject({
      code: "training_halted",
      category: "user",
    });
  });

  test("and rejects what was queued, saves included, but sends saves asked for afterwards", async () => {
    const { server, training } = await scriptedTraining({ forward_backward: [refusal] });
    const calls = [
      training.forwardBackward(batch()),
      training.optimStep({}),
      training.saveState({ name: "a" }),
      training.saveWeightsAndGetSamplingClient(),
    ];
    expect((await Promise.all(calls.map(failure))).map(({ code }) => code)).toEqual([
      "api_status",
      ...Array(3).fill("training_halted"),
    ]);
    expect(await training.saveState({ name: "a" })).toEqual({ path: "tinker://m/weights/a" });
    await training.saveWeightsForSampler({ name: "a" });
    expect(wire(server)).toEqual(["forward_backward 1", "save_weights 2", "save_weights_for_sampler 3"]);
  });

  test("and names the step that cannot be recalled, and the last checkpoint from before the failure", async () => {
    const { time, training } = await scriptedTraining({ "poll m:3": [{ ...serverFailure, delayMs: 1000 }] });
    await Promise.all([training.saveState({ name: "old" }), training.saveState({ name: "good" })]);
    const [cause] = await time.run(
      Promise.all([
        failure(training.forwardBackward(batch())),
        training.optimStep({}),
        training.saveState({ name: "tainted" }),
      ]),
    );
    for (const { message } of [cause, await failure(training.optimStep({}))]) {
      expect(message).toContain("NonFiniteInTensor");
      expect(message).toContain("An optimStep (seq_id 4) was already on the server and cannot be recalled");
      expect(message).toContain('createTrainingClientFromState({ path: "tinker://m/weights/good", optimizer: true })');
    }
  });

  test("and names the checkpoint that it started from, if it has saved none", async () => {
    const { service } = await scriptedTraining({ optim_step: [refusal] });
    const training = await service.createTrainingClientFromState({ path: "tinker://r/weights/a", optimizer: false });
    expect((await failure(training.optimStep({}))).message).toContain(
      '{ path: "tinker://r/weights/a", optimizer: false }',
    );
  });

  test.each([
    ["before it is made", (controller, call) => [controller.abort("stop"), call()][1], []],
    ["in the queue", (controller, call) => [call(), controller.abort("stop")][0], []],
    [
      "while its result is awaited",
      async (controller, call, time) => {
        const result = call();
        await time.advance(0);
        return { result, abort: () => controller.abort("stop") };
      },
      ["forward_backward 1"],
    ],
  ])("when a gradient call is aborted %s, before the next line can issue a step", async (_, begin, sent) => {
    const { time, server, training } = await scriptedTraining({ "poll m:1": pending });
    const controller = new AbortController();
    const begun = begin(controller, () => training.forwardBackward(batch(), { signal: controller.signal }), time);
    const { result, abort } = sent.length > 0 ? await begun : { result: begun };
    abort?.();
    const step = failure(training.optimStep({}));
    await expect(result).rejects.toBe("stop");
    expect(await step).toMatchObject({ code: "training_halted", cause: "stop" });
    await time.advance(1000);
    expect(wire(server)).toEqual(sent);
  });

  test("but not for an abort that comes after the result", async () => {
    const { training } = await scriptedTraining();
    const controller = new AbortController();
    await training.forwardBackward(batch(), { signal: controller.signal });
    controller.abort();
    expect(await training.optimStep({})).toEqual({});
  });
});

describe("a save or a forward pass", () => {
  test.each([
    ["saveState", { name: "a" }, { save_weights: [refusal] }],
    ["saveState", { name: "a" }, { "poll m:1": [serverFailure] }],
    ["forward", batch(), { forward_backward: [refusal] }],
    ["forward", batch(), { "poll m:1": [{ status: 410 }] }],
  ])("fails alone: %s (%#)", async (method, params, script) => {
    const { time, training, events } = await scriptedTraining(script);
    const [error, step] = await Promise.all([failure(training[method](params)), training.optimStep({})]);
    expect([error.message.includes("halted"), step]).toEqual([false, {}]);
    await time.advance(60_000);
    expect(events.warning).toEqual([]);
  });

  test("that was refused makes a later call that stays pending warn, and go on waiting", async () => {
    const { time, server, training, warnings } = await scriptedTraining({
      save_weights: [refusal],
      "poll m:2": pending,
    });
    await failure(training.saveState({ name: "a" }));
    const step = training.optimStep({});
    await time.advance(20 * 60_000);
    expect(warnings("sequence_gap")).toHaveLength(20);
    expect(warnings("sequence_gap")[0].message).toMatch(
      /optimStep \(seq_id 2\) is still pending.*waiting for seq_id 1/,
    );
    server.script["poll m:2"] = [];
    await time.run(step);
    // The server has shown that it does not wait for that number.
    server.script["poll m:3"] = [pending(), pending(), pending()];
    const before = warnings("sequence_gap").length;
    await time.run(training.optimStep({}));
    expect(warnings("sequence_gap")).toHaveLength(before);
  });

  test("that is stuck behind a refused seq_id on a halted client gives up after outageMs", async () => {
    const { time, training } = await scriptedTraining({ optim_step: [refusal], "poll m:2": pending });
    await failure(training.optimStep({}));
    expect(await failure(time.run(training.saveState({ name: "rescue" })))).toMatchObject({
      code: "timeout",
      message: expect.stringContaining("waiting for seq_id 1"),
    });
    expect(time.now).toBe(600_000);
  });
});

test.each([
  [
    "forwardBackward",
    batch(3),
    ["forward_backward 1", "forward_backward 1", "forward_backward 2", "forward_backward 3", "save_weights 4"],
  ],
  ["optimStep", {}, ["optim_step 1", "optim_step 1", "save_weights 2"]],
])(
  "aborting %s once its submission has begun stops the waiting, never the submission",
  async (method, params, sent) => {
    const slow = () => [{ status: 503, headers: { "retry-after": "5" } }];
    const { time, server, training } = await scriptedTraining({
      ...flags({ fwdbwd_max_chunk_len: 1, parallel_fwdbwd_chunks: false }),
      forward_backward: slow(),
      optim_step: slow(),
    });
    const controller = new AbortController();
    const call = training[method](params, { signal: controller.signal });
    await time.advance(1000);
    controller.abort("stop");
    await expect(call).rejects.toBe("stop");
    expect(time.now).toBe(1000);
    await time.run(training.saveState({ name: "rescue" }));
    expect(wire(server)).toEqual(sent);
  },
);

describe("a failure that nobody awaited", () => {
  // vitest fails the run on any unhandled rejection.
  test("is a warning, and not an unhandled rejection", async () => {
    const { training, events, log } = await scriptedTraining({ forward_backward: [refusal] });
    const a = training.forwardBackward(batch());
    const b = training.optimStep({});
    await expect(async () => [await a, await b]).rejects.toMatchObject({ status: 403 });
    await expect
      .poll(() => events.warning)
      .toMatchObject([{ code: "unawaited_failure", error: { code: "training_halted" } }]);
    expect(log).toEqual([expect.stringMatching(/^optimStep failed, and nothing awaited it/)]);
  });

  test("gives no warning while an earlier call is still pending", async () => {
    const { time, training, events } = await scriptedTraining({
      "poll m:1": [{ delayMs: 5000 }],
      "poll m:2": [serverFailure],
    });
    const [a, b] = [training.forwardBackward(batch()), training.optimStep({})];
    await failure(time.run((async () => [await a, await b])()));
    await setImmediate();
    await setImmediate();
    expect(events.warning).toEqual([]);
  });
});
