import { describe, expect, test } from "vitest";
import { clock, sleep } from "../../src/runtime/core/clock.js";
import {
  batch,
  failure,
  flags,
  prompt,
  scriptedSampler,
  scriptedService,
  scriptedTraining,
} from "../support/clients.js";

const ignore = (promise) => void promise.catch(() => {});

describe("a result that is still arriving when the attempt's time is up", () => {
  async function download(bytesAtMost) {
    const body = Buffer.from(JSON.stringify({ metrics: { a: 1 } }).padEnd(200));
    const stats = { downloads: 0 };
    async function fetch(url, init) {
      if (!url.endsWith("retrieve_future")) return Response.json({ session_id: "s", request_id: url });
      if (`${init.body}`.includes("create_model")) return Response.json({ model_id: "m" });
      stats.downloads++;
      let sent = 0;
      const pull = async (stream) => {
        await sleep(sent < bytesAtMost ? 1000 : 1e9);
        return sent < body.length ? stream.enqueue(body.subarray(sent, ++sent)) : stream.close();
      };
      return new Response(new ReadableStream({ pull }));
    }
    return { stats, ...(await scriptedTraining({}, { fetch })) };
  }

  test("is read to its end", async () => {
    const { time, training, stats } = await download(Infinity);
    expect([await time.run(training.optimStep({})), stats.downloads]).toEqual([{ metrics: { a: 1 } }, 1]);
  });

  test("counts as an outage if it keeps stopping halfway", async () => {
    const { time, training, warnings } = await download(5);
    expect((await time.run(failure(training.optimStep({})))).message).toContain("the reply stopped halfway");
    expect(warnings("outage")).not.toEqual([]);
  });
});

describe("a ready training result does not wait", () => {
  test("for samples that hold the download budget while they queue", async () => {
    const large = (bytes) => ({ delayMs: 1000, json: { status: "complete_metadata", response_payload_size: bytes } });
    const { time, training, service } = await scriptedTraining(
      {
        retrieve_future: ({ json: { request_id: id, allow_metadata_only: sizeOnly } }) => {
          if (id === "m:1" || id === "p:0") return sizeOnly ? large(60e6) : undefined;
          return id === "m:0" ? undefined : { delayMs: 30_000, json: { type: "try_again" } };
        },
      },
      { pools: { futures: 1 } },
    );
    const sampler = await service.createSamplingClient({ base_model: "b" });
    for (let i = 0; i < 10; i++) ignore(sampler.sample(prompt(i)));
    await time.advance(2000);
    await time.run(training.forwardBackward(batch()), 1000);
  });

  test("for the polls of another model", async () => {
    const { time, server, training, service } = await scriptedTraining();
    const other = await service.createLoraTrainingClient({ base_model: "b" });
    server.script.retrieve_future = () => ({ hang: true });
    for (let i = 0; i < 40; i++) ignore(training.optimStep({}));
    await time.advance(1000);
    server.script.retrieve_future = undefined;
    expect(await time.run(other.optimStep({}), 1)).toEqual({});
  });
});

test("training polls have five connections of their own, and no more", async () => {
  const { time, server, training } = await scriptedTraining(flags({ fwdbwd_max_chunk_len: 1 }));
  server.script.retrieve_future = () => ({ delayMs: 1000 });
  await time.run(training.forward(batch(12)));
  expect(server.stats.mostAtOnce.retrieve_future).toBe(5);
});

test("a token that expires while its request waits for a connection is replaced before it is sent", async () => {
  const jwt = () => `eyJh.${Buffer.from(JSON.stringify({ exp: clock.date() / 1000 + 120 })).toString("base64url")}.s`;
  const isExpired = ({ headers }) =>
    JSON.parse(Buffer.from(headers["x-api-key"].split(".")[1], "base64url")).exp < clock.date() / 1000;
  const { time, sampler } = await scriptedSampler(
    {
      ...flags({ pjwt_auth_enabled: true }),
      "auth/token": () => ({ json: { jwt: jwt() } }),
      retrieve_future: (request) => {
        if (isExpired(request)) return { status: 401 };
        return clock.now() < 900_000 ? { delayMs: 30_000, json: { type: "try_again" } } : undefined;
      },
    },
    { pools: { futures: 1 } },
  );
  expect(await time.run(Promise.all(Array.from({ length: 12 }, (_, i) => sampler.sample(prompt(i)))))).toHaveLength(12);
});

test("a long Retry-After does not carry a billing pause past its limit", async () => {
  const { time, training } = await scriptedTraining({
    optim_step: () => ({ status: 402, headers: { "retry-after": "1000" } }),
  });
  expect([(await time.run(failure(training.optimStep({})))).status, time.now]).toEqual([402, 3_600_000]);
});

test("while batched polling is told to wait long, samples are polled one by one", async () => {
  const { time, server, sampler } = await scriptedSampler({
    ...flags({ sample_use_retrieve_futures: true }),
    retrieve_futures: () => ({ status: 503, headers: { "retry-after": "1800" } }),
  });
  for (const i of [1, 2]) await time.run(sampler.sample(prompt(i)), 1000);
  expect(server.to("retrieve_futures")).toHaveLength(1);
});

test.each([
  ["optim_step", 403],
  ["poll m:1", 404],
  ["poll m:1", 410],
])("a proxy's page on %s with status %i is retried", async (route, status) => {
  const { time, training } = await scriptedTraining({ [route]: [{ status, text: "<html><title>No</title></html>" }] });
  expect(await time.run(training.optimStep({}))).toEqual({});
});

test("a 410 for a checkpoint leaves the session alive", async () => {
  const { service, training } = await scriptedTraining({ load_weights: [{ status: 410 }] });
  const loading = service.createTrainingClientFromState({ path: "tinker://x/weights/old", optimizer: false });
  expect(await failure(loading)).toMatchObject({ code: "api_status", status: 410 });
  expect(await training.optimStep({})).toEqual({});
});

test("a server that accepts the connection and says nothing fails first contact in 30 s, and closing in 10 s", async () => {
  const { time, service } = await scriptedService({ "client/config": () => ({ hang: true }) });
  const create = () => failure(service.createLoraTrainingClient({ base_model: "b" }));
  expect((await time.run(create(), 31_000)).code).toBe("timeout");
  expect((await time.run(Promise.all([create(), service.close()]), 11_000))[0].code).toBe("closed");
});
