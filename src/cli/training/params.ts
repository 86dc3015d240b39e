// Turns the flags of `tinkex train` into the params of a loop.
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import { type LoopParams, mlflow, recommendedLearningRate, tensorboard } from "../../train/index.js";
import type { Values } from "../../train/run/record.js";
import { asTyped, type Context } from "../context.js";
import { UsageError } from "../errors.js";
import { checkCommand, checkLocal } from "../flags.js";
import { shellCommand } from "../output/text.js";
import { checkpointIfRun, serverDirectory } from "./directory.js";
import { type Kind, type RunOptions, TINY_DEFAULTS, type TrainOptions } from "./options.js";

/** Refuses flags that contradict each other, and fills in the model and the checkpoint to start from. */
export async function checkFlags(
  context: Context,
  kind: Kind,
  options: TrainOptions,
  command: readonly string[],
): Promise<RunOptions> {
  const { local, dryRun, model = local ? TINY_MODEL : undefined } = options;
  if (model === undefined) throw new UsageError("Name a base model with --model, or add --local.");
  if (model.startsWith("tinker:")) throw new UsageError("--model takes a base model. Give a checkpoint with --from.");
  if (local) await checkLocal(context, [model]);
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
  return { ...options, model, ...(options.from && { from: await startingCheckpoint(options.from, local) }) };
}

async function startingCheckpoint(from: string, local: boolean | undefined): Promise<string> {
  const path = await checkpointIfRun(from);
  if (local && path !== from) {
    const serve = asTyped(shellCommand("tinkex", "serve", "--dir", serverDirectory(from)));
    throw new UsageError(
      `--local cannot read another run's checkpoints. Leave it out, and use the server that this starts: ${serve}`,
    );
  }
  if (path.startsWith("tinker:")) return path;
  throw new UsageError("--from takes a checkpoint's tinker:// path, or the directory of a run.");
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
  // The recommended rate changes between releases, and a resumed run must keep the one that it began with.
  const recorded = typeof stored?.learning_rate === "number" ? stored.learning_rate : undefined;
  const usual = tiny?.rate ?? (kind === "sft" ? recommendedLearningRate(model) : 1e-5);
  const batchSize = options.batchSize ?? tiny?.batchSize ?? 32;
  const tinyEpochs = tiny && steps === undefined ? Math.ceil(tiny.steps / Math.ceil(rows / batchSize)) : undefined;
  return { learning_rate: options.learningRate ?? recorded ?? usual, batchSize, epochs: epochs ?? tinyEpochs, steps };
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
