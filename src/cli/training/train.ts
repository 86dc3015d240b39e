import { FORMAT_NAMES } from "../../chat/formats/index.js";
import { suggest } from "../../runtime/core/validation.js";
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import { holdOut } from "../../train/data/holdout.js";
import { type Dataset, type DatasetRow, type TrainingResult, trainDpo, trainSupervised } from "../../train/index.js";
import { localTokenizer, withServer } from "../clients.js";
import type { Context } from "../context.js";
import { UsageError } from "../errors.js";
import { counted } from "../output/units.js";
import { paceOf } from "./defaults.js";
import { report } from "./ending.js";
import { Monitor } from "./monitor.js";
import type { Kind, TrainOptions } from "./options.js";
import { checkOut, serverDirectory } from "./out.js";
import { loadRows, openRenderer } from "./rows.js";

type Options = TrainOptions & { model: string };

export async function train(context: Context, kind: Kind, given: TrainOptions): Promise<void> {
  const options = checked(context, given);
  await checkOut(options);
  // Rows come first: a bad file costs no session and leaves no directory.
  const rendering = options.skipBadRows ? await openRenderer(context, options) : undefined;
  const load = (files: string[]): Promise<Dataset> => loadRows(context, files, options, { kind, rendering });
  await using whole = await load(options.data);
  await using apart = options.evalData === undefined ? undefined : await load(options.evalData);
  if (options.holdout && options.holdout >= whole.length) {
    throw new UsageError(
      `--holdout ${options.holdout} leaves none of the ${counted(whole.length, "row")} to train on.`,
    );
  }
  const [data, evalData] = options.holdout ? holdOut(whole, options.holdout, options.seed) : [whole, apart];

  const tokenizer = await localTokenizer(context, options);
  const pace = paceOf(kind, options, data.length);
  const monitor = new Monitor(
    context,
    kind,
    options,
    `batch size ${pace.batchSize}, learning rate ${pace.learning_rate}`,
  );
  const { signal } = context.io;
  const warn = (): void => context.note("Stopping and saving. Press Ctrl-C again to exit at once.");
  signal.addEventListener("abort", warn);
  let result: TrainingResult;
  try {
    result = await withServer(context, options.local && { directory: serverDirectory(options.out) }, (service) => {
      const params = { ...paramsOf(options), ...pace, service, tokenizer, data, evalData, onProgress: monitor.hear };
      context.progress.update(`Starting ${options.model} and counting tokens`);
      return kind === "dpo"
        ? trainDpo({ ...params, beta: options.beta }, { signal })
        : trainSupervised({ ...params, trainOn: options.trainOn }, { signal });
    });
  } catch (error) {
    const { began, saved } = monitor;
    const chart = began && monitor.draw().chart;
    if (chart) context.note(`The chart so far is ${chart}`);
    if (saved) context.note(`Step ${saved.step} is saved for a week as ${saved.path}`);
    // Any other failure gives its own hint.
    if (signal.aborted && (saved || began?.step)) context.note("Run the same command again to go on.");
    throw error;
  } finally {
    signal.removeEventListener("abort", warn);
  }
  const [example] = (await data.read([0])) as [DatasetRow];
  report(context, options, result, monitor.draw(), example);
}

function checked(context: Context, options: TrainOptions): Options {
  const { local, chatFormat, model = local ? TINY_MODEL : undefined } = options;
  if (model === undefined) throw new UsageError("Name a base model with --model, or add --local.");
  if (model.startsWith("tinker:")) throw new UsageError("--model takes a base model. Give a checkpoint with --from.");
  if (local && model !== TINY_MODEL)
    throw new UsageError(`--local has only the model ${TINY_MODEL}, and not ${model}.`);
  if (local && context.options.baseUrl) throw new UsageError("Give --local or --base-url, not both.");
  if (chatFormat && !FORMAT_NAMES.includes(chatFormat)) {
    throw new UsageError(`--chat-format cannot be ${chatFormat}; ${suggest(chatFormat, FORMAT_NAMES)}.`);
  }
  return { ...options, model };
}

function paramsOf(options: Options) {
  const { schedule, warmupSteps, seed, from, maxLength, overlong, evalEvery, checkpointEvery, tokenBudget } = options;
  return {
    ...{ schedule, warmupSteps, seed, from, maxLength, overlong, evalEvery, checkpointEvery, tokenBudget },
    base_model: options.model,
    directory: options.out,
    lora: options.rank === undefined ? undefined : { rank: options.rank },
    chat: options.chatFormat && { format: options.chatFormat },
  };
}
