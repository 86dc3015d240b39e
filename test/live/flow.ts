import { ModelInput, ServiceClient, TinkerError } from "tinkex";

const TOKENS = [100, 101, 102, 103, 104];
const prompt = ModelInput.fromTokens(TOKENS.slice(0, -1));
const sampling_params = { max_tokens: 4, seed: 1 };
const supervised = {
  data: [{ model_input: prompt, loss_fn_inputs: { target_tokens: TOKENS.slice(1), weights: [1, 1, 1, 1] } }],
  loss_fn: "cross_entropy",
};

function ensure(condition, problem) {
  if (!condition) throw new Error(problem);
}

const logprobsOf = async (training) => (await training.forward(supervised)).loss_fn_outputs[0].logprobs.data;
const isClose = (a, b) => a.length === b.length && a.every((value, i) => Math.abs(value - b[i]) < 0.1);

/**
 * Tries the main flow and the optional features on a server, with a few hundred tokens in all and checkpoints that expire
 * in an hour. Calls `report` with `{ name, required, problem }` for each, where `problem` is undefined if it works.
 */
export async function checkServer(options, base_model, report) {
  const binary = { request: false, result: false };
  const watchEncoding = (next) => async (call) => {
    const reply = await next(call);
    binary.request ||= reply.status < 300 && call.headers["content-type"] === "application/x-protobuf";
    binary.result ||= reply.headers["content-type"]?.includes("protobuf") === true;
    return reply;
  };
  const service = new ServiceClient({ ...options, outageMs: 60_000, middleware: [watchEncoding] });
  const worked = new Set();
  service.on("request:stop", ({ operation, result }) => result === "ok" && worked.add(operation));

  async function check(name, required, task) {
    try {
      const value = await task({ signal: AbortSignal.timeout(600_000) });
      report({ name, required });
      return value;
    } catch (error) {
      report({
        name,
        required,
        problem: error instanceof TinkerError ? `${error.code}: ${error.message}` : error.message,
      });
    }
  }
  const create = (call) => service.createLoraTrainingClient({ base_model, rank: 8, seed: 1 }, call);

  async function training(client) {
    await check("forward and backward pass, optimizer step", true, async (call) => {
      const before = await logprobsOf(client);
      ensure(before.length === 4, `4 targets gave ${before.length} logprobs`);
      await Promise.all([client.forwardBackward(supervised, call), client.optimStep({ learning_rate: 1e-3 }, call)]);
      ensure(`${await logprobsOf(client)}` !== `${before}`, "the step changed nothing");
    });
    await check("save and resume", true, async (call) => {
      const { path } = await client.saveState({ name: "conformance", ttl_seconds: 3600 }, call);
      const resumed = await service.createTrainingClientFromState({ path, optimizer: true }, call);
      ensure(isClose(await logprobsOf(resumed), await logprobsOf(client)), "the resumed model gives other logprobs");
    });
    const sampler = await check("save for sampling", true, (call) => client.saveWeightsAndGetSamplingClient({}, call));
    if (sampler) await sampling(sampler);
    await check("named sampler weights", false, async (call) => {
      const { path } = await client.saveWeightsForSampler({ name: "conformance", ttl_seconds: 3600 }, call);
      await (await service.createSamplingClient({ model_path: path }, call)).sample({ prompt, sampling_params }, call);
    });
    await check("export", false, (call) =>
      client.saveWeightsExternal({ name: "conformance", ttl_seconds: 3600 }, call),
    );
  }

  async function sampling(sampler) {
    const result = await check("sample", true, async (call) => {
      const result = await sampler.sample({ prompt, num_samples: 2, sampling_params }, call);
      ensure(result.sequences.length === 2, `2 samples gave ${result.sequences.length} sequences`);
      return result;
    });
    await check("prompt logprobs", true, (call) => sampler.computeLogprobs({ prompt }, call));
    await check("sequence ids", false, async () => ensure(result?.sequences[0].sequence_id, "none were given"));
    const options = [
      [{ topk_prompt_logprobs: 2, prompt_logprobs: true }, (got) => got.topk_prompt_logprobs],
      [{ topk_sample_logprobs: 2 }, (got) => got.sequences[0].topk_sampled_logprobs],
      [{ target_prompt_logprobs: [[101], [102], [103]] }, (got) => got.target_prompt_logprobs],
      [{ prompt_alt_tokens_k: 2 }, (got) => got.prompt_alt_tokens],
    ];
    for (const [params, answerIn] of options) {
      await check(Object.keys(params)[0], false, async (call) =>
        ensure(answerIn(await sampler.sample({ prompt, sampling_params, ...params }, call)), "it was ignored"),
      );
    }
  }

  /** A refusal can leave a model waiting for that number for ever, so the next loss gets a new one. */
  async function losses() {
    let client;
    for (const loss_fn of ["importance_sampling", "ppo", "cispo", "gspo", "dro"]) {
      const inputs = {
        target_tokens: TOKENS.slice(1),
        logprobs: [-5, -5, -5, -5],
        advantages: [1, 1, 1, 1],
        ...(loss_fn === "gspo" && { sequence_ratio_mask: [1, 1, 1, 1] }),
      };
      client = await check(`loss ${loss_fn}`, false, async (call) => {
        const model = client ?? (await create(call));
        await model.forward({ data: [{ model_input: prompt, loss_fn_inputs: inputs }], loss_fn }, call);
        return model;
      });
    }
  }

  const client = await check("create a model", true, create);
  if (client) {
    await training(client);
    await losses();
  }
  await service.close();
  const seen = {
    "protobuf requests": binary.request,
    "protobuf results": binary.result,
    JWTs: worked.has("createAuthToken"),
    "batched polling": worked.has("retrieveFutures"),
    "finishing a session": worked.has("finishSession"),
  };
  for (const [name, used] of Object.entries(client ? seen : {}))
    report({ name, required: false, ...(!used && { problem: "not offered" }) });
}
