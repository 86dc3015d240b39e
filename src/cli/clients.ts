// Opens and closes what commands work with: clients, the built-in server, samplers and tokenizers.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { CallOptions, ClientOptions, RestClient, SamplingClient, ServiceClient, Tokenizer } from "../index.js";
import { withTimeout } from "../runtime/core/clock.js";
import { messageOf, TinkerError } from "../runtime/core/errors.js";
import { parseTinkerPath } from "../runtime/rest/path.js";
import { asTyped, type Context } from "./context.js";
import { Failure } from "./errors.js";
import { shellCommand } from "./output/text.js";
import { checkpointIfRun, serverDirectory } from "./training/directory.js";

const UNLOAD_TIMEOUT_MS = 5000;
const TOKENIZER_FILES = ["tokenizer.json", "tiktoken.model"];

/** Runs a task with a REST client. `call` carries the signal of Ctrl-C. */
export async function withRest<T>(
  context: Context,
  task: (rest: RestClient, call: CallOptions) => Promise<T>,
  options?: ClientOptions,
): Promise<T> {
  const { RestClient } = await import("../index.js");
  const rest = new RestClient({ ...context.clientOptions, ...options });
  rest.on("warning", context.warn);
  return task(rest, { signal: context.io.signal }).finally(() => rest.close());
}

/** Runs a task with a service client, and reports the task's outcome as that of the session. */
export async function withService<T>(
  context: Context,
  task: (service: ServiceClient) => Promise<T>,
  options?: ClientOptions,
): Promise<T> {
  const { ServiceClient } = await import("../index.js");
  const service = new ServiceClient({ ...context.clientOptions, ...options });
  service.on("warning", context.warn);
  let status: "success" | "errored" = "errored";
  try {
    const result = await task(service);
    status = "success";
    return result;
  } finally {
    await service.close({ status: context.io.signal.aborted ? "interrupted" : status, abandon: true });
  }
}

/** Like `withService`, but given `local` it starts the built-in server, which keeps checkpoints in `directory`. */
export async function withServer<T>(
  context: Context,
  local: { directory?: string | undefined } | false | undefined,
  task: (service: ServiceClient) => Promise<T>,
): Promise<T> {
  await using server = local ? await (await import("../local/index.js")).startLocalServer(local) : undefined;
  // With both the URL and the key given, nothing in the environment can make a local run cost money.
  return await withService(context, task, server && { baseUrl: server.baseUrl, apiKey: server.apiKey });
}

/** Runs a task with a sampler on a base model, a checkpoint of any kind, or the last checkpoint in a run's directory. */
export async function withSampler<T>(
  context: Context,
  service: ServiceClient,
  name: string,
  task: (sampler: SamplingClient) => Promise<T>,
): Promise<T> {
  const model = await checkpointIfRun(name);
  const call = { signal: context.io.signal };
  context.progress.update(`Loading ${model}`);
  if (!model.startsWith("tinker://")) return task(await service.createSamplingClient({ base_model: model }, call));
  if (parseTinkerPath(model).kind === "sampler_weights") {
    const sampler = await service.createSamplingClient({ model_path: model }, call);
    return task(sampler).catch((error: unknown) => suggestTrainingState(context, error, model));
  }
  // Only sampler weights can be sampled as they are. The other kinds are loaded into a new run first.
  const training = await service
    .createTrainingClientFromState({ path: model, optimizer: false }, call)
    .catch((error: unknown) => suggestLocalServer(error, name));
  try {
    return await task(await training.saveWeightsAndGetSamplingClient({}, call));
  } finally {
    // SkyRL cannot finish a session, so the model would hold one of its few adapter slots. This runs after Ctrl-C too.
    await withTimeout(UNLOAD_TIMEOUT_MS, (signal) => training.unload({ signal })).catch((error: unknown) =>
      context.note(`warning: Could not unload ${training.modelId}. ${messageOf(error)}`),
    );
  }
}

/** A run that was trained with `--local` has its checkpoints in its own folder, where no other server finds them. */
function suggestLocalServer(error: unknown, run: string): never {
  const folder = serverDirectory(run);
  const isRefusal = error instanceof TinkerError && error.category === "user";
  if (!isRefusal || !existsSync(join(folder, "index.json"))) throw error;
  const serve = asTyped(shellCommand("tinkex", "serve", "--dir", folder));
  throw new Failure(`${error.problem} The run was trained with --local, so use the server that this starts: ${serve}`);
}

/** On SkyRL a sampler path works only while its model is loaded, but a training checkpoint can be loaded at any time. */
function suggestTrainingState(context: Context, error: unknown, path: string): never {
  if (!(error instanceof TinkerError) || error.reason !== "model_lost") throw error;
  const run = parseTinkerPath(path).training_run_id;
  const list = context.commandLine("checkpoint list", "--run-id", run);
  throw new Failure(
    `${error.problem} Give --model a training checkpoint instead, tinker://${run}/weights/NAME, which can be loaded at any time. To see them, run: ${list}`,
  );
}

/**
 * Loads the tokenizer in `--tokenizer`, or else that of a model which is served from a folder. Resolves with undefined
 * for any other model, whose tokenizer the clients find themselves.
 */
export async function localTokenizer(
  context: Context,
  { model, tokenizer }: { model: string; tokenizer?: string | undefined },
): Promise<Tokenizer | undefined> {
  const { loadTokenizer, TINY_MODEL, tokenizerFor } = await import("../runtime/tokenizer/index.js");
  const options = { signal: context.io.signal, onProgress: context.progress.transfer };
  const isFolder = (name: string): boolean =>
    /^([./\\~]|[a-z]:[/\\])/i.test(name) ||
    (name !== TINY_MODEL && TOKENIZER_FILES.some((file) => existsSync(join(name, file))));
  if (tokenizer !== undefined) {
    return (isFolder(tokenizer) || existsSync(tokenizer) ? loadTokenizer : tokenizerFor)(tokenizer, options);
  }
  // A server can choose the model's name, and Windows would connect to the host in a network path.
  const isNetworkPath = /^[/\\]{2}/.test(model);
  return isNetworkPath || !isFolder(model) ? undefined : loadTokenizer(model, options);
}

/** The tokenizer for a sampler: that of `localTokenizer`, or else the sampler's own. */
export async function samplerTokenizer(
  context: Context,
  sampler: SamplingClient,
  tokenizer: string | undefined,
): Promise<Tokenizer> {
  const { signal } = context.io;
  const model = await sampler.getBaseModel({ signal });
  const local = await localTokenizer(context, { model, tokenizer });
  return local ?? sampler.getTokenizer({ signal, onProgress: context.progress.transfer });
}
