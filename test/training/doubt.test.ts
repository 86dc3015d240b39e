import { expect, test } from "vitest";
import { clock } from "../../src/runtime/core/clock.js";
import { batch, datum, failure, prompt, scriptedTraining, thrown } from "../support/clients.js";

const failed = { json: { error: "A bad datum", category: "user" } };

test("a halt never names a checkpoint from after a call whose failure has not been reported yet", async () => {
  const { time, training } = await scriptedTraining({
    "poll m:2": [{ status: 502, headers: { "retry-after": "2" } }, failed],
    "poll m:5": [failed],
  });
  const calls = [
    training.saveState({ name: "sound" }),
    training.forwardBackward(batch()),
    training.optimStep({}),
    training.saveState({ name: "lacks-a-batch" }),
    training.forwardBackward(batch()),
  ];
  const { reason } = (await time.run(Promise.allSettled(calls))).at(-1);
  for (const { message } of [reason, await failure(training.optimStep({}))]) {
    expect(message).toContain('path: "tinker://m/weights/sound"');
  }
});

test("closing waits for a slow save although an earlier call has failed", async () => {
  const pending = { json: { type: "try_again" }, delayMs: 5000 };
  const { time, training, service } = await scriptedTraining({
    "poll m:1": [failed],
    "poll m:2": () => (clock.now() < 90_000 ? pending : undefined),
  });
  await failure(training.forward(batch()));
  const [saved] = await time.run(Promise.all([training.saveState({ name: "a" }), service.close()]));
  expect(saved.path).toBe("tinker://m/weights/a");
});

test("a 409 on a save that overwrites is not taken for its success", async () => {
  const { time, training } = await scriptedTraining({ save_weights: [{}, { status: 503 }, { status: 409 }] });
  await training.saveState({ name: "a" });
  expect((await time.run(failure(training.saveState({ name: "a", overwrite: true })))).status).toBe(409);
});

test("an aborted save frees its name once, and not that of the save that takes its place", async () => {
  const { time, training } = await scriptedTraining({ optim_step: [{ delayMs: 1000 }] });
  const stop = new AbortController();
  const calls = [training.optimStep({}), training.saveState({ name: "a" }, { signal: stop.signal })];
  stop.abort();
  await time.run(Promise.allSettled([...calls, training.saveState({ name: "a" })]));
  expect(thrown(() => training.saveState({ name: "a" })).message).toContain("already used");
});

test("what JSON cannot carry is not sent after a fall-back that came while it was queued", async () => {
  const { training, server } = await scriptedTraining({ forward_backward: [{ status: 415 }] });
  const calls = [
    training.forward(batch()),
    training.forward({ data: [datum()], loss_fn: "x", loss_fn_config: { a: "b" } }),
  ];
  expect((await failure(calls[1])).message).toContain("needs protobuf");
  await calls[0];
  expect(server.to("forward")).toHaveLength(1);
});

test.each([
  [{ clipHighThreshold: 1.1 }, "did you mean clip_high_threshold"],
  [{ clip_high_threshold: "1.1" }, "loss_fn_config.clip_high_threshold must be "],
])("the option %j is refused before it can halt a run", async (loss_fn_config, words) => {
  const { training } = await scriptedTraining();
  expect(thrown(() => training.forwardBackward({ ...batch(), loss_fn: "ppo", loss_fn_config })).message).toContain(
    words,
  );
});

test.each([
  ["null", Number.NaN],
  ["NaN", Number.NaN],
  ["-Infinity", -Infinity],
])("a figure of %s is a result, and halts nothing", async (text, value) => {
  const outputs = `[{"logprobs":{"data":[${text}],"dtype":"float32"}}]`;
  const { training } = await scriptedTraining({
    "poll m:1": [
      { text: `{"loss_fn_output_type":"NaN \\" NaN","loss_fn_outputs":${outputs},"metrics":{"a":${text}}}` },
    ],
  });
  expect(await training.forwardBackward({ ...batch(), data: [datum(1, 1)] })).toEqual({
    loss_fn_output_type: 'NaN " NaN',
    loss_fn_outputs: [{ logprobs: { data: [value], dtype: "float32", shape: [1] } }],
    metrics: { a: value },
  });
});

test.each([{ error: { message: "Boom" } }, { error_message: "Boom" }, { detail: "Boom" }])(
  "a poll that answers %j is not a step that succeeded",
  async (json) => {
    const { training } = await scriptedTraining({ "poll m:1": [{ json }] });
    expect(await failure(training.optimStep({}))).toMatchObject({
      code: "request_failed",
      message: expect.stringContaining("Boom"),
    });
  },
);

test("a result with too little in it is refused", async () => {
  const json = { loss_fn_output_type: "", loss_fn_outputs: [{}], metrics: {} };
  const { time, service, training } = await scriptedTraining({
    "poll m:1": () => ({ bytes: new Uint8Array() }),
    "poll m:2": [{ json }],
    "poll p:0": [{ json: { sequences: [] } }],
  });
  const sampler = await service.createSamplingClient({ base_model: "b" });
  const calls = [training.forward(batch()), training.forward(batch(2)), sampler.sample(prompt(1, { num_samples: 4 }))];
  expect((await time.run(Promise.all(calls.map(failure)))).map(({ message }) => message.split(": ").at(-1))).toEqual([
    "it is empty.",
    "it has 1 outputs for 2 datums.",
    "it has 0 sequences, not 4.",
  ]);
});

test("a custom loss that holds the queue for long is warned of", async () => {
  const { time, training, warnings } = await scriptedTraining();
  training.forwardBackwardCustom({ data: [datum()], loss: () => later }).catch(() => {});
  const later = training.forward(batch());
  later.catch(() => {});
  await time.advance(180_000);
  expect(warnings("slow_loss")).toHaveLength(3);
});
