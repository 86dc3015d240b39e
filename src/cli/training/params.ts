// Turns the flags of `tinkex train` into the params of a loop.
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import { type LoopParams, mlflow, recommendedLearningRate, tensorboard } from "../../train/index.js";
import type { RunRecord, Values } from "../../train/run/record.js";
import type { Context } from "../context.js";
import { UsageError } from "../errors.js";
import { checkCommand } from "../flags.js";
import { checkLocal, findModel, isLocal, localName } from "../models.js";
import { isRunDirectory } from "./directory.js";
import { CPU_DEFAULTS, isOnEngine, type Kind, type RunOptions, TINY_DEFAULTS, type TrainOptions } from "./options.js";

/** Refuses flags that contradict each other. */
export async function checkFlags(
  context: Context,
  kind: Kind,
  options: TrainOptions,
  command: readonly string[],
): Promise<void> {
  const { local, dryRun, model } = options;
  if (model?.startsWith("tinker:")) throw new UsageError("--model takes a base model. Give a checkpoint with --from.");
  checkLocal(context, local);
  if (!options.out && !dryRun) throw new UsageError("Name a directory for the run with --out.");
  if (options.mlflowExperiment && !options.mlflow) throw new UsageError("--mlflow-experiment needs --mlflow.");
  if (options.keepBest && !options.evalData && !options.holdout) {
    throw new UsageError("--keep-best needs evaluations. Add --eval-data or --holdout.");
  }
  if (!dryRun && (options.assumePromptTokens ?? options.assumeReplyTokens ?? options.assumeTurns)) {
    throw new UsageError("The --assume flags go with --dry-run. To limit a run, use --max-tokens or a budget.");
  }
  if (command.length > 0) await checkCommand(context, command);
  else if (kind === "rl" && !dryRun) throw new UsageError("Give the agent's command after --, as in: -- node agent.js");
  if (options.optimizer === "dimuon" && options.learningRate === undefined) {
    context.note("warning: The default learning rate is for AdamW. Dimuon is reported to need 15 to 60 times as much.");
  }
}

/** Fills in the model, the server and the checkpoint to start from. `stored` is the run that is being resumed. */
export async function withModel(
  context: Context,
  options: TrainOptions,
  stored: RunRecord | undefined,
): Promise<RunOptions> {
  const { from, out = "" } = options;
  if (from && !from.startsWith("tinker:") && !isRunDirectory(from)) {
    throw new UsageError("--from takes a checkpoint's tinker:// path, or the directory of a run.");
  }
  const start = from && isRunDirectory(from) ? await findModel(context, from, options) : undefined;
  const { base_model: storedModel, from: storedFrom } = (stored?.settings ?? {}) as Partial<LoopParams>;
  // A run continues on the server that it began on.
  const began = stored?.checkpoint?.path ?? storedFrom;
  const local = options.local ?? (began ? await isLocal(context, out, began) : start?.local !== undefined);
  const name = options.model ?? start?.baseModel ?? (local ? (storedModel ?? TINY_MODEL) : undefined);
  if (name === undefined) throw new UsageError("Name a base model with --model, or add --local.");
  const model = local ? localName(name) : name;
  if (start?.baseModel && start.baseModel !== model) {
    throw new UsageError(`The run in ${from} trained ${start.baseModel}, not ${model}. Leave out --model.`);
  }
  const cpu = local && isOnEngine(model) && { ...CPU_DEFAULTS.episodes, ...(!from && { rank: CPU_DEFAULTS.rank }) };
  if (cpu && options.optimizer !== "adamw") throw new UsageError("The local engine has only --optimizer adamw.");
  // A directory stands for other weights as its run goes on, and a resumed run keeps those that it began from.
  const path = start && (storedFrom ?? start.model);
  if (path !== start?.model)
    context.note(`This run began from ${path}, and keeps that. ${from} is now at ${start?.model}.`);
  const include = local && !storedFrom ? start?.local?.include : undefined;
  return { ...cpu, ...options, model, local, ...(path && { from: path }), include, fromChat: start?.chat };
}

export interface ModelDefaults {
  learning_rate: number;
  batchSize: number;
  epochs: number | undefined;
  steps: number | undefined;
}

/** The settings whose defaults depend on the model. `stored` has the settings of the run that is being resumed. */
export function withModelDefaults(kind: Kind, options: RunOptions, rows: number, stored?: Values): ModelDefaults {
  const { model, epochs, steps } = options;
  const tiny = model === TINY_MODEL ? TINY_DEFAULTS[kind] : undefined;
  const cpu = options.local && !tiny ? CPU_DEFAULTS[kind] : undefined;
  // The recommended rate changes between releases, and a resumed run must keep the one that it began with.
  const recorded = typeof stored?.learning_rate === "number" ? stored.learning_rate : undefined;
  const usual = (tiny ?? cpu)?.rate ?? (kind === "sft" ? recommendedLearningRate(model) : 1e-5);
  const batchSize = options.batchSize ?? (tiny ?? cpu)?.batchSize ?? 32;
  const settings = { learning_rate: options.learningRate ?? recorded ?? usual, batchSize, epochs, steps };
  if (epochs ?? steps) return settings;
  const perEpoch = Math.ceil(rows / batchSize);
  if (tiny) return { ...settings, epochs: Math.ceil(tiny.steps / perEpoch) };
  return cpu && perEpoch > cpu.maxSteps ? { ...settings, steps: cpu.maxSteps } : settings;
}

/** The params that come straight from flags. */
export function loopParams(options: RunOptions): Omit<LoopParams, "service" | "directory"> {
  const { schedule, warmupSteps, seed, from, maxLength, overlong, rank, trainUnembed } = options;
  const { evalEvery, checkpointEvery, saveEvery, keepBest, tokenBudget, costBudget, prices } = options;
  return {
    ...{ schedule, warmupSteps, seed, from, maxLength, overlong },
    ...{ evalEvery, checkpointEvery, saveEvery, keepBest, tokenBudget, costBudget, prices },
    base_model: options.model,
    // Defaults are left out, so that they do not count as a change in a stored run.
    lora: from ? undefined : { rank, train_unembed: trainUnembed ? undefined : false },
    optimizer: options.optimizer === "adamw" ? undefined : { type: options.optimizer },
    loggers: [
      ...(options.tensorboard ? [tensorboard(options.tensorboard)] : []),
      ...(options.mlflow ? [mlflow({ url: options.mlflow, experiment: options.mlflowExperiment })] : []),
    ],
  };
}
