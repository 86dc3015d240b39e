import { describe, expect, test } from "vitest";
import { checkServer } from "../live/flow.js";
import { batch, failure, localService, prompt, serviceFor } from "../support/clients.js";
import { built, runNode } from "../support/process.js";
import { imitation, QUIRKS } from "./imitation.js";

const NEWER = ["sequence ids", "topk_sample_logprobs", "target_prompt_logprobs", "prompt_alt_tokens_k", "export"];
const NEVER = ["JWTs", "batched polling", "finishing a session"];

test.each([
  ["SkyRL", [...NEWER, "loss gspo", "loss dro", "protobuf results", ...NEVER]],
  ["TuFT", [...NEWER, "loss gspo", ...NEVER]],
  ["a JSON-only server", ["export", "protobuf requests", "protobuf results", ...NEVER]],
])("the main flow works on an imitation of %s, and what it lacks is named", async (name, lacking) => {
  const [rows, log] = [[], []];
  const { baseUrl, apiKey, fetch } = imitation(name);
  await checkServer({ baseUrl, apiKey, fetch, logger: { warn: (line) => log.push(line) } }, "tinkex/tiny", (row) =>
    rows.push(row),
  );
  expect(rows.filter(({ required }) => required).map(({ problem }) => problem)).toEqual(Array(6).fill(undefined));
  expect([rows.filter(({ problem }) => problem).map((row) => row.name), log]).toEqual([lacking, []]);
});

describe.each(Object.keys(QUIRKS))("on an imitation of %s", (name) => {
  async function run(service) {
    const training = await service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 2 });
    await Promise.all([
      training.forward(batch(3)),
      training.forwardBackward(batch(1)),
      training.optimStep({ learning_rate: 0.1 }),
    ]);
    const resumed = await service.createTrainingClientFromState({
      path: (await training.saveState({ name: "a" })).path,
      optimizer: true,
    });
    const sampler = await service.createSamplingClient({
      model_path: (await resumed.saveWeightsForSampler({ name: "a" })).path,
    });
    await sampler.sample(prompt(1, { sampling_params: { max_tokens: 1, stop: "\n" } }));
    return sampler.computeLogprobs({ prompt: prompt().prompt });
  }

  test("training gives the same aligned logprobs as on the local server, so no forward pass added gradients", async () => {
    const server = imitation(name);
    expect(await run(serviceFor(server, { fetch: server.fetch }).service)).toEqual(
      await run((await localService()).service),
    );
  });

  test("failed work is request_failed, in the server's words", async () => {
    const server = imitation(name);
    const { service } = serviceFor(server, { fetch: server.fetch });
    const error = await failure(service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 4096 }));
    expect(error).toMatchObject({ code: "request_failed", category: "user", message: expect.stringContaining("4096") });
  });
});

describe("npm run test:live", () => {
  test("finds everything on the local server", async () => {
    const { server } = await localService({ config: { pjwt_auth_enabled: true, sample_use_retrieve_futures: true } });
    const env = { TINKER_BASE_URL: server.baseUrl, TINKER_API_KEY: server.apiKey, TINKER_MODEL: "tinkex/tiny" };
    const { stdout, stderr, status } = await runNode([built("test/live/main.js")], { env });
    expect({ lines: stdout.trim().split("\n"), stderr, status }).toEqual({
      lines: Array(23).fill(expect.stringMatching(/^yes /)),
      stderr: "",
      status: 0,
    });

    const wrong = await runNode([built("test/live/main.js")], { env: { ...env, TINKER_API_KEY: "tml-wrong" } });
    expect(wrong).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/^FAILED {2}create a model: .*Check the API key/),
    });
  });

  test("refuses to run without an explicit URL", async () => {
    const { stderr, status } = await runNode([built("test/live/main.js")], {
      env: { TINKER_BASE_URL: "", TINKER_MODEL: "m" },
    });
    expect({ stderr, status }).toEqual({ stderr: expect.stringMatching(/^Set TINKER_BASE_URL\./), status: 2 });
  });
});
