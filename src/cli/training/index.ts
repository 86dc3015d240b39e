import { type Command, InvalidArgumentError, Option } from "commander";
import type { Context } from "../context.js";
import { addChatFlags, addDataFlags, addEpisodeFlags, choice, DATA_FORMATS, localOption } from "../flags.js";
import { decimal, integer, modelOrPath, nonEmpty, repeated } from "../parse.js";
import { type CheckOptions, CPU_DEFAULTS, type Kind, TINY_DEFAULTS, type TrainOptions } from "./options.js";

const paths = repeated(nonEmpty);

const conflicting = (flags: string, description: string, parse: (text: string) => unknown, other: string): Option =>
  new Option(flags, description).argParser(parse).conflicts(other);

function bestMetric(text: string): TrainOptions["keepBest"] {
  const [, metric, mode] = /^(.+):(min|max)$/.exec(text) ?? [];
  if (metric) return { metric, mode: mode as "min" | "max" };
  throw new InvalidArgumentError("Write the metric and then min or max, as in loss:min or reward:max.");
}

/** The same in `data check` and `train`, so that one shows what the other will do. */
function addRowFlags(command: Command, kind: Kind): Command {
  addDataFlags(addChatFlags(command))
    .option("--max-length <tokens>", "the longest example", integer(1))
    .addOption(
      choice("--overlong <policy>", "what to do with a longer one", ["error", "skip", "truncate"]).default("error"),
    );
  if (kind === "rl") return command;
  command.addOption(
    choice("--markup <policy>", "for tags such as <tool_call> in messages", ["convert", "text"]).default("convert"),
  );
  if (kind === "dpo") return command;
  return command.addOption(choice("--train-on <messages>", "which assistant messages", ["all", "last"]).default("all"));
}

/** The flags of every loop. */
function addLoopFlags(command: Command, kind: Kind): Command {
  const [tiny, cpu] = [TINY_DEFAULTS[kind], CPU_DEFAULTS[kind]];
  return command
    .requiredOption("--data <files...>", DATA_FORMATS, paths)
    .option("-m, --model <name>", "the base model (default: that of --from; with --local: tinkex/tiny)", nonEmpty)
    .option("-o, --out <directory>", "where the run is recorded; a run that is there is resumed", nonEmpty)
    .addOption(localOption())
    .optionsGroup("Cost:")
    .option("--dry-run", "print the steps, tokens and dollars of the whole run, and train nothing")
    .option("--token-budget <count>", "stop before more tokens than this are used", integer(1))
    .option("--cost-budget <dollars>", "stop before more than this is spent", decimal(1e-9))
    .option("--prices <file>", "JSON with the dollars per million tokens of each kind", nonEmpty)
    .optionsGroup("Checkpoints and trackers:")
    .option("--checkpoint-every <steps>", "between the checkpoints for resuming (default: 20)", integer(1))
    .option("--save-every <steps>", "between checkpoints that are kept permanently", integer(1))
    .option("--keep-best <metric:min|max>", "keep the checkpoint with the best evaluation, as in loss:min", bestMetric)
    .option("--tensorboard <directory>", "write TensorBoard logs here", nonEmpty)
    .option("--mlflow <url>", "log to this MLflow tracking server", nonEmpty)
    .option("--mlflow-experiment <name>", "the MLflow experiment (default: tinkex)", nonEmpty)
    .optionsGroup("Evaluation:")
    .option("--eval-data <files...>", "held-out rows, which are never trained on", paths)
    .addOption(conflicting("--holdout <rows>", "hold out this many rows of --data instead", integer(1), "evalData"))
    .option("--eval-every <steps>", "between evaluations (default: 20)", integer(1))
    .optionsGroup("Training:")
    .option(
      "--epochs <count>",
      `passes over the data (default: 1; --local: ${cpu.maxSteps} steps at most; tinkex/tiny: ${tiny.steps} steps)`,
      integer(1),
    )
    .addOption(conflicting("--steps <count>", "the number of steps, instead of --epochs", integer(1), "epochs"))
    .option(
      "--batch-size <rows>",
      `the rows in a step (default: 32; --local: ${cpu.batchSize}; tinkex/tiny: ${tiny.batchSize})`,
      integer(1),
    )
    .option("--learning-rate <number>", "the peak (default: one that suits the model)", decimal(0, 1))
    .addOption(choice("--schedule <shape>", "of the learning rate", ["linear", "cosine", "constant"]).default("linear"))
    .option("--warmup-steps <count>", "the steps over which it first rises (default: 0)", integer())
    .addOption(choice("--optimizer <name>", "the optimizer", ["adamw", "dimuon"]).default("adamw"))
    .option(
      "--rank <number>",
      `of the LoRA adapter (default: 32; a real model with --local: ${CPU_DEFAULTS.rank})`,
      integer(1),
    )
    .addOption(
      new Option("--no-train-unembed", "leave the output head untrained, as some exports need").conflicts("from"),
    )
    .option("--seed <number>", "for the order of rows and the first weights (default: 0)", integer())
    .addOption(
      conflicting("--from <path>", "start from a training checkpoint, or a run's directory", modelOrPath, "rank"),
    );
}

function addRlFlags(command: Command): Command {
  command
    .option("--loss <name>", "the policy loss, such as ppo or cispo (default: importance_sampling)", nonEmpty)
    .option("--group-size <count>", "the episodes of each problem, which are compared (default: 8)", integer(1))
    .option("--steps-ahead <count>", "how many steps sampling may run ahead of training (default: 0)", integer())
    .optionsGroup("Evaluation:")
    .option("--eval-samples <count>", "the episodes of each held-out problem, for pass@k (default: 1)", integer(1))
    .optionsGroup("Cost:")
    .option("--assume-prompt-tokens <count>", "for --dry-run: the longest prompt (default: 1000)", integer(1))
    .option(
      "--assume-reply-tokens <count>",
      "for --dry-run: the longest reply (default: --max-tokens, or 1000)",
      integer(1),
    )
    .option("--assume-turns <count>", "for --dry-run: the most model calls in an episode (default: 1)", integer(1));
  return addEpisodeFlags(command);
}

export function addTrainingCommands(program: Command, context: Context): void {
  const train = program.command("train").description("fine-tune a model on a dataset, or by reinforcement learning");
  const start = async (kind: Kind, options: TrainOptions, command: string[] = []): Promise<void> =>
    (await import("./train.js")).train(context, kind, options, command);

  const sft = train.command("sft").description("teach a model the assistant's messages of a dataset");
  addLoopFlags(sft, "sft").addOption(
    choice("--weighting <unit>", "what has equal weight in the loss", ["token", "example"]).default("token"),
  );
  addRowFlags(sft, "sft").action((options: TrainOptions) => start("sft", options));

  const dpo = train.command("dpo").description("teach a model to prefer chosen replies to rejected ones");
  addLoopFlags(dpo, "dpo");
  dpo.option("--beta <number>", "the higher, the closer it stays to its first weights (default: 0.1)", decimal(1e-6));
  addRowFlags(dpo, "dpo").action((options: TrainOptions) => start("dpo", options));

  const rl = train
    .command("rl")
    .description("train the model behind any agent program, by the reward that the program prints")
    .usage("[options] -- <command...>")
    .argument("[command...]", "runs once per episode: it reads a problem on stdin, and prints its reward last");
  addRowFlags(addRlFlags(addLoopFlags(rl, "rl")), "rl").action((command: string[], options: TrainOptions) =>
    start("rl", options, command),
  );
  // Set last, so that the subcommands do not inherit it.
  train.showHelpAfterError("The kind of training comes first: tinkex train sft, tinkex train dpo or tinkex train rl.");

  const check = program
    .command("data")
    .description("work with datasets")
    .command("check")
    .description("check every row, count tokens and show an example, without a server")
    .argument("<files...>", DATA_FORMATS, paths)
    .requiredOption("-m, --model <name>", "a model's name, or a directory with its tokenizer", nonEmpty)
    .option(
      "--example <number>",
      "the row to show, counted from 1 (default: the first that is trained on)",
      integer(1),
    );
  addRowFlags(check, "sft").action(async (files: string[], options: CheckOptions) =>
    (await import("./check.js")).check(context, files, options),
  );
}
