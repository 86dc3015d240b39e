import { constants, createSecureServer } from "node:http2";
import { describe, expect, test } from "vitest";
import { encodeSampleResult, encodeTrainingResult } from "../../src/local/protobuf.js";
import { clock } from "../../src/runtime/core/clock.js";
import {
  batch,
  failure,
  flags,
  prompt,
  scriptedSampler,
  scriptedService,
  scriptedTraining,
  serviceFor,
} from "../support/clients.js";
import { slowTest } from "../support/effort.js";
import { scriptedServer } from "../support/scripted.js";

const tensor = (data) => ({ data, dtype: "float32", shape: [data.length] });
const output = (logprobs, metrics = { "loss:sum": 6 }) => ({
  loss_fn_output_type: "ArrayRecord",
  loss_fn_outputs: logprobs.map((data) => ({ logprobs: tensor(data) })),
  metrics,
});
const WHOLE = output([[-1, -2, -3]]);
const pollsOf = (server, id) => server.to("retrieve_future").filter(({ json }) => json.request_id === id);

describe("a protobuf result", () => {
  slowTest("of a training call is read again, wherever it was cut", async () => {
    const bytes = encodeTrainingResult(WHOLE);
    const { time, server, training } = await scriptedTraining();
    for (let length = 0; length < bytes.length; length++) {
      server.script.retrieve_future = [{ bytes: bytes.subarray(0, length) }, { bytes }];
      expect(await time.run(training.forwardBackward(batch())), `cut at ${length}`).toEqual(WHOLE);
    }
  });

  test("without content-length survives an HTTP/2 reset", async () => {
    const bytes = encodeTrainingResult(WHOLE);
    // Inside the outputs, and then between the first two fields.
    const cuts = [20, 2 + WHOLE.loss_fn_output_type.length];
    const server = await scriptedServer({ "poll m:1": () => ({ bytes }) }, (handler) =>
      createSecureServer(JSON.parse(process.env.TEST_TLS), (request, response) => {
        if (request.headers["x-tinker-request-type"] !== "ForwardBackward" || cuts.length === 0)
          return handler(request, response);
        request.resume();
        response.writeHead(200, { "content-type": "application/x-protobuf" });
        response.write(bytes.subarray(0, cuts.shift()), () => request.stream.close(constants.NGHTTP2_CANCEL));
      }).on("session", (session) => session.on("error", () => {})),
    );
    const training = await serviceFor(server).service.createLoraTrainingClient({ base_model: "b" });
    expect([await training.forwardBackward(batch()), cuts]).toEqual([WHOLE, []]);
  });

  slowTest("of a sample is read again, wherever it was cut, and counted once", async () => {
    const sequence = { stop_reason: "length", tokens: [7], logprobs: [-1] };
    const whole = {
      sequences: [sequence, sequence],
      prompt_logprobs: [null, -1, -2],
      topk_prompt_logprobs: [null, [[2, -1]], [[3, -2]]],
      target_prompt_logprobs: { ...tensor([-1, -2]), shape: [2, 1] },
    };
    const bytes = encodeSampleResult(whole);
    const params = {
      num_samples: 2,
      prompt_logprobs: true,
      topk_prompt_logprobs: 1,
      target_prompt_logprobs: [[2], [3]],
    };
    const { time, server, service, sampler } = await scriptedSampler();
    for (let length = 0; length < bytes.length; length++) {
      server.script.retrieve_future = [{ bytes: bytes.subarray(0, length) }, { bytes }];
      expect(await time.run(sampler.sample(prompt(1, params))), `cut at ${length}`).toMatchObject(whole);
    }
    expect([server.to("asample").length, service.usage.sampledTokens]).toEqual([bytes.length, 2 * bytes.length]);
  });

  test.each([
    [output([], {}), "0 outputs for 1 datums"],
    [output([[-1, -2]]), "2 logprobs for the 3 targets of data[0]"],
  ])("that stays incomplete fails after four polls", async (result, words) => {
    const { time, server, training } = await scriptedTraining({
      "poll m:1": () => ({ bytes: encodeTrainingResult(result) }),
    });
    const error = await time.run(failure(training.forwardBackward(batch())));
    expect(error).toMatchObject({ code: "invalid_response", problem: expect.stringContaining(words) });
    expect(pollsOf(server, "m:1")).toHaveLength(4);
  });

  test.each([
    ["repeats it", {}],
    ["has deleted it", { status: 404, bytes: undefined, json: { detail: "Future not found" } }],
  ])("without metrics stays without them, and is confirmed only once by a server that %s", async (_, second) => {
    const step = { bytes: encodeTrainingResult(output([[-1, -2, -3]], {})) };
    const { time, server, training } = await scriptedTraining(flags({ fwdbwd_max_chunk_len: 1 }));
    server.script.retrieve_future = [step, { ...step, ...second }, step, step];
    expect((await time.run(training.forwardBackward(batch()))).metrics).toEqual({});
    expect((await time.run(training.forwardBackward(batch(2)))).metrics).toEqual({});
    expect(["m:1", "m:2", "m:3"].map((id) => pollsOf(server, id).length)).toEqual([2, 1, 1]);
  });
});

test("a JSON sample with too few logprobs is refused", async () => {
  const json = { sequences: [{ stop_reason: "length", tokens: [1, 2, 3], logprobs: [-1, -2] }] };
  const { sampler } = await scriptedSampler({ retrieve_future: [{ json }] });
  expect(await failure(sampler.sample(prompt()))).toMatchObject({
    code: "invalid_response",
    problem: expect.stringContaining("sequences[0] has 2 logprobs for 3 tokens"),
  });
});

test.each([
  ['{"error":"Out of memory","trace":DEEP}', "request_failed", "Out of memory"],
  ['{"status":"complete_metadata","response_payload_size":DEEP}', "invalid_response", "size"],
])("the deeply nested reply %s is a TinkerError", async (template, code, words) => {
  const text = template.replace("DEEP", "[".repeat(50_000) + "]".repeat(50_000));
  const { time, training } = await scriptedTraining({ "poll m:1": () => ({ text }) });
  const error = await time.run(failure(training.optimStep({})));
  expect([error.code, error.problem]).toEqual([code, expect.stringContaining(words)]);
});

test("a sample whose poll gets 404 is sampled again under a new seq_id", async () => {
  const { time, server, sampler } = await scriptedSampler({
    retrieve_future: [{ status: 404, json: { detail: "Future not found" } }],
  });
  expect((await time.run(sampler.sample(prompt(9)))).sequences[0].tokens).toEqual([9]);
  expect(server.to("asample").map(({ json }) => json.seq_id)).toEqual([0, 1]);
});

describe("a result that stays pending", () => {
  const pendingFor = (ms, json) => () => (clock.now() < ms ? { status: 408, json, delayMs: 20_000 } : undefined);

  test("is warned of every five minutes, with its request id", async () => {
    const { time, training, warnings } = await scriptedTraining({ "poll m:1": pendingFor(660_000) });
    await time.run(training.optimStep({}));
    await time.advance(600_000);
    expect(warnings("slow_result").map(({ message }) => message)).toEqual(
      [5, 10].map((minutes) => expect.stringContaining(`optimStep (request m:1) has been pending for ${minutes} min`)),
    );
  });

  test("is warned of while it waits in a batched poll", async () => {
    const { time, sampler, warnings } = await scriptedSampler({
      ...flags({ sample_use_retrieve_futures: true }),
      retrieve_futures: pendingFor(Infinity),
      retrieve_future: pendingFor(400_000),
    });
    await time.run(sampler.sample(prompt()));
    expect(warnings("slow_result")).toMatchObject([{ message: expect.stringContaining("(request p:0)") }]);
  });

  test("in a paused queue has only the warning about the pause", async () => {
    const paused = pendingFor(400_000, { queue_state: "paused_capacity" });
    const { time, training, events } = await scriptedTraining({ "poll m:1": paused });
    await time.run(training.optimStep({}));
    expect(new Set(events.warning.map(({ code }) => code))).toEqual(new Set(["queue_paused"]));
  });
});

describe("a submission that gets 409", () => {
  const conflict = { status: 409, json: { detail: "Locked" } };

  test("is resent unchanged", async () => {
    const routes = ["forward_backward", "optim_step", "asample"];
    const { time, server, service, training } = await scriptedTraining(
      Object.fromEntries(routes.map((route) => [route, [conflict, conflict]])),
    );
    const sampler = await service.createSamplingClient({ base_model: "b" });
    await time.run(Promise.all([training.forwardBackward(batch()), training.optimStep({}), sampler.sample(prompt())]));
    for (const requests of routes.map((route) => server.to(route)))
      expect(requests.map(({ body }) => body)).toEqual(Array(3).fill(requests[0].body));
  });

  test("halts the client after three resends", async () => {
    const { time, server, training } = await scriptedTraining({ optim_step: () => conflict });
    const errors = await time.run(Promise.all([training.optimStep({}), training.optimStep({})].map(failure)));
    expect(errors).toMatchObject([{ status: 409 }, { code: "training_halted" }]);
    expect(server.to("optim_step").map(({ json }) => json.seq_id)).toEqual([1, 1, 1, 1]);
  });
});

describe("an error names the real cause", () => {
  const refuse = (status, detail) => () => ({ status, json: { detail } });

  test("of a failed fallback load, whose model is unloaded", async () => {
    const { time, server, service } = await scriptedService({
      load_weights: ({ json }) =>
        (json.model_id ? refuse(404, "Checkpoint a not found") : refuse(400, "Missing model_id"))(),
      weights_info: [{ json: { base_model: "b", is_lora: true, lora_rank: 8 } }],
    });
    const loading = service.createTrainingClientFromState({ path: "tinker://m/weights/a", optimizer: true });
    expect((await time.run(failure(loading))).problem).toContain("Checkpoint a not found");
    expect(server.to("unload_model")).toMatchObject([{ json: { model_id: "m" } }]);
  });

  test("when a JSON-only server has lost the model", async () => {
    const { time, training } = await scriptedTraining({
      forward_backward: ({ binary }) => (binary ? refuse(422, "Not JSON") : refuse(404, "Model not found"))(),
    });
    expect((await time.run(failure(training.forwardBackward(batch())))).reason).toBe("model_lost");
  });

  test("when the run is gone while a save's lost reply is being looked up", async () => {
    const { time, training } = await scriptedTraining({
      save_weights: [{ status: 503 }, { status: 409 }],
      "training_runs/m/checkpoints": refuse(404, "Model not found"),
    });
    expect((await time.run(failure(training.saveState({ name: "a" })))).reason).toBe("model_lost");
  });

  test.each([
    [{ name: "v1.0" }, 422, "String should match pattern", "name", /letters, digits/],
    [{ name: "a", overwrite: true }, 409, "Checkpoint 'a' already exists", "overwrite", /another name/],
  ])("of the refused save %j", async (params, status, detail, param, hint) => {
    const { time, training } = await scriptedTraining({ save_weights: refuse(status, detail) });
    const error = await time.run(failure(training.saveState(params)));
    expect(error).toMatchObject({ status, param, hint: expect.stringMatching(hint) });
  });

  test.each([
    [2 ** 32 - 1, expect.stringContaining("below 2^31")],
    [7, undefined],
  ])("of work that fails with the seed %d", async (seed, hint) => {
    const { time, service, sampler } = await scriptedSampler({ retrieve_future: refuse(400, "Overflow") });
    const calls = [
      sampler.sample(prompt(1, { sampling_params: { seed } })),
      service.createLoraTrainingClient({ base_model: "b", seed }),
    ];
    expect((await time.run(Promise.all(calls.map(failure)))).map((error) => error.hint)).toEqual([hint, hint]);
  });
});
