import { ModelInput } from "tinkex";
import { describe, expect, test } from "vitest";
import { failure, flags, prompt, scriptedSampler, serviceFor } from "../support/clients.js";
import { slowTest } from "../support/effort.js";

const result = (more) => [{ json: { sequences: [{ stop_reason: "stop", tokens: [104, 105, 258] }], ...more } }];

test("a plain sample sends the three sampling defaults and none of the newer options", async () => {
  const { server, sampler } = await scriptedSampler();
  const tokens = [5, 6];
  const defaults = { topk_sample_logprobs: 0, prompt_alt_tokens_k: 0, record_stability_info: false };
  const call = sampler.sample({
    prompt: { chunks: [{ type: "encoded_text", tokens }] },
    sampling_params: { stop: "\n" },
    ...defaults,
  });
  tokens[0] = 9;
  expect(await call).toEqual({
    sequences: [{ stop_reason: "length", tokens: [5], logprobs: null, sequence_id: "p:0:0" }],
    prompt_logprobs: null,
    topk_prompt_logprobs: null,
    prompt_cache_hit_tokens: 0,
  });
  expect(server.to("asample")[0].headers["x-tinker-sampling-backpressure"]).toBe("1");
  expect(server.to("asample")[0].json).toEqual({
    sampling_session_id: "p",
    seq_id: 0,
    prompt: ModelInput.fromTokens([5, 6]),
    num_samples: 1,
    sampling_params: { stop: ["\n"], temperature: 1, top_k: -1, top_p: 1 },
    type: "sample",
  });
});

test("a string prompt is tokenized without a template, and its sequences get text", async () => {
  const { server, sampler } = await scriptedSampler({ "poll p:0": result() });
  const { sequences } = await sampler.sample({ prompt: "é", sampling_params: {} });
  expect(server.to("asample")[0].json.prompt).toEqual(ModelInput.fromTokens([0xc3, 0xa9]));
  expect(sequences).toMatchObject([{ tokens: [104, 105, 258], text: "hi" }]);
});

test.each([[undefined], [["a", "b"]]])(
  "sequence ids %j are left out rather than guessed",
  async (sample_sequence_ids) => {
    const { sampler } = await scriptedSampler({ asample: [{ json: { request_id: "p:0", sample_sequence_ids } }] });
    expect((await sampler.sample(prompt())).sequences[0]).not.toHaveProperty("sequence_id");
  },
);

test.each([
  [{ prompt: [1, 2] }, /^prompt must be .*; got a list/],
  [{ prompt: "" }, /^prompt is empty/],
  [{ prompt: ModelInput.fromTokens([1, -2]) }, /^prompt\.chunks\[0\]\.tokens\[1\] must be .*; got -2/],
  [{ sampling_params: undefined }, /^sampling_params is missing/],
  [{ sampling_params: { maxTokens: 1 } }, /did you mean max_tokens/],
  [{ sampling_params: { temperature: Number.NaN } }, /^sampling_params\.temperature must be .*; got NaN/],
  [{ sampling_params: { stop: ["a", 1] } }, /^sampling_params\.stop\[\d\]/],
  [{ num_samples: 0 }, /^num_samples must be .*; got 0/],
  [{ prompt_logprobs_last_n: 1 }, /needs prompt_logprobs: true/],
  [{ prompt_logprobs: true, prompt_logprobs_last_n: 3 }, /only 2 tokens/],
  [{ target_prompt_logprobs: [[1], [2], [3]] }, /has the shape \[3,1\]/],
  [{ target_prompt_logprobs: [[-1], [-1]] }, /no token id/],
])("%j is rejected unsent", async (params, words) => {
  const { server, sampler } = await scriptedSampler();
  await expect(sampler.sample(prompt(1, params))).rejects.toMatchObject({
    code: "validation",
    message: expect.stringMatching(words),
  });
  expect(server.to("asample")).toEqual([]);
});

describe("prompt logprobs", () => {
  test.each([
    [
      [null, -1, -2],
      [null, -1, -2],
    ],
    [
      [-1, -2],
      [null, -1, -2],
    ],
    [
      [-0.1, -1, -2],
      [-0.1, -1, -2],
    ],
  ])("%j come out as %j, one for each token", async (prompt_logprobs, expected) => {
    const { server, sampler } = await scriptedSampler({ "poll p:0": result({ prompt_logprobs }) });
    expect(await sampler.computeLogprobs({ prompt: prompt().prompt })).toEqual(expected);
    expect(server.to("asample")[0].json).toMatchObject({
      num_samples: 1,
      prompt_logprobs: true,
      sampling_params: { max_tokens: 1 },
    });
  });

  test.each([[null], [[-1]]])("%j are an error", async (prompt_logprobs) => {
    const { sampler } = await scriptedSampler({ "poll p:0": result({ prompt_logprobs }) });
    expect((await failure(sampler.computeLogprobs({ prompt: prompt().prompt }))).code).toBe("invalid_response");
  });

  test.each([{ prompt_alt_tokens_k: 2 }, { prompt_logprobs_last_n: 1, prompt_logprobs: true }])(
    "a server that ignores %j is found out",
    async (params) => {
      const { sampler } = await scriptedSampler({ "poll p:0": result({ prompt_logprobs: [null, -1, -2] }) });
      expect((await failure(sampler.sample(prompt(1, params)))).message).toContain(`ignored ${Object.keys(params)[0]}`);
    },
  );
});

describe("a sample that", () => {
  const numbers = (server) => server.to("asample").map(({ json }) => json.seq_id);

  test("meets faults on submission keeps its seq_id, bytes and idempotency key", async () => {
    const { time, server, sampler, events } = await scriptedSampler({
      asample: [{ status: 503 }, { drop: true }, { status: 429 }, { status: 402 }],
    });
    await time.run(sampler.sample(prompt()));
    expect(new Set(server.to("asample").map(({ body, headers }) => body + headers["x-idempotency-key"])).size).toBe(1);
    expect(events["request:stop"].find(({ operation }) => operation === "sampleAsync").attempts).toBe(5);
  });

  test("loses its result is submitted again under a new seq_id", async () => {
    const { time, server, sampler } = await scriptedSampler({ "poll p:0": [{ status: 410 }] });
    expect((await time.run(sampler.sample(prompt()))).sequences[0].sequence_id).toBe("p:1:0");
    expect(numbers(server)).toEqual([0, 1]);
  });

  test.each([
    [{}, 6],
    [{ sample_no_retries: true }, 1],
  ])("always loses its result gives up (%j)", async (config, count) => {
    const { time, server, sampler } = await scriptedSampler({
      ...flags(config),
      retrieve_future: () => ({ status: 410 }),
    });
    expect((await failure(time.run(sampler.sample(prompt())))).code).toBe("result_expired");
    expect(numbers(server)).toHaveLength(count);
  });

  test("fails is not repeated, and fails alone", async () => {
    const { server, sampler } = await scriptedSampler({
      "poll p:0": [{ json: { error: "Oops", category: "server" } }],
    });
    const [error] = await Promise.all([failure(sampler.sample(prompt())), sampler.sample(prompt())]);
    expect([error.code, numbers(server).sort()]).toEqual(["request_failed", [0, 1]]);
  });

  test.each([
    [true, 5],
    [false, 0],
  ])("is abandoned is cancelled if the server offers that (%s)", async (sample_cancel_enabled, count) => {
    const script = {
      "client/dynamic_config": [{ json: { sample_cancel_enabled, sample_cancel_max_batch_size: 2 } }],
      retrieve_future: () => ({ hang: true }),
      cancel_future: () => ({ status: 404, delayMs: 10 }),
    };
    const { time, server, sampler, events } = await scriptedSampler(script);
    const controller = new AbortController();
    const calls = Promise.allSettled(
      Array.from({ length: 5 }, () => sampler.sample(prompt(), { signal: controller.signal })),
    );
    await time.advance(1);
    controller.abort("stop");
    expect(await calls).toEqual(Array(5).fill({ status: "rejected", reason: "stop" }));
    await time.advance(1000);
    expect(
      server
        .to("cancel_future")
        .map(({ json }) => json.request_id)
        .sort(),
    ).toEqual(Array.from({ length: count }, (_, i) => `p:${i}`));
    expect([server.stats.mostAtOnce.cancel_future ?? 0, events.warning]).toEqual([Math.min(count, 2), []]);
  });

  slowTest.each([true, false])(
    "waits two hours while no other ends fails, unless the watchdog is off (%s)",
    async (on) => {
      const { time, sampler } = await scriptedSampler({
        ...flags({ sample_enable_stuck_detection: on }),
        "poll p:0": () => ({ status: 408, delayMs: 44_000 }),
      });
      let error;
      sampler.sample(prompt()).catch((reason) => {
        error = reason;
      });
      await time.advance(100_000);
      await sampler.sample(prompt());
      await time.advance(7_199_000);
      expect(error).toBeUndefined();
      await time.advance(2000);
      expect(error?.code).toBe(on ? "timeout" : undefined);
    },
  );
});

describe("a handle", () => {
  test.each([
    [true, [3e9, 4e9]],
    [false, [expect.any(Number), expect.any(Number)]],
  ])(
    "gives clones with numbers of their own, and no session (joining: %s)",
    async (sample_join_sampling_session, firsts) => {
      const script = {
        ...flags({ sample_join_sampling_session }),
        join_sampling_session: ({ count }) => ({ json: { client_counter: 2 + count } }),
      };
      const { time, server, sampler } = await scriptedSampler(script);
      const { service } = serviceFor(server);
      for (const _ of firsts)
        await (await service.createSamplingClient({ handle: sampler.getHandle() })).sample(prompt());
      const numbers = server.to("asample").map(({ json }) => json.seq_id);
      expect(numbers).toEqual(firsts);
      expect(new Set(numbers).size).toBe(2);
      for (const number of numbers)
        expect([number % 1e9, number >= 1e9, Number.isSafeInteger(number + 1e9)]).toEqual([0, true, true]);

      await time.advance(10_000);
      await service.close();
      expect(
        ["create_session", "session_heartbeat", "sessions/s/finish"].map((route) => server.to(route).length),
      ).toEqual([1, 4, 0]);
    },
  );

  test("is refused by a client for another server", async () => {
    const { sampler } = await scriptedSampler();
    const { service } = serviceFor({ baseUrl: "http://127.0.0.1:1" });
    expect((await failure(service.createSamplingClient({ handle: sampler.getHandle() }))).message).toMatch(
      /handle belongs to "http:\/\/127/,
    );
  });
});
