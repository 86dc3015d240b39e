import { type Command, InvalidArgumentError, Option } from "commander";
import type { Context } from "../context.js";
import { checkpointPath, decimal, integer, nonEmpty, tokenizerOption } from "../parse.js";
import type { CheckOptions, TrainOptions } from "./options.js";

const choice = (flags: string, description: string, choices: string[]): Option =>
  new Option(flags, description).choices(choices);

const FORMATS = "JSON Lines, JSON, CSV, TSV or Parquet files, or a folder of them";

/** Collects the values of an option or argument that takes several paths. */
export const paths = (text: string, earlier: string[] = []): string[] => [...earlier, nonEmpty(text)];

type Columns = NonNullable<CheckOptions["column"]>;

function addColumn(text: string, earlier: Columns = {}): Columns {
  const [, field, column] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (field === undefined) throw new InvalidArgumentError("Write the field and then your column: prompt=ticketBody.");
  if (Object.hasOwn(earlier, field)) throw new InvalidArgumentError("That field already has a column.");
  return { ...earlier, [field]: column || null };
}

/** `--column`, whose value is the `columns` option of `loadDataset` and `loadProblems`. */
export const columnOption = (): Option =>
  new Option(
    "--column <field=name>",
    "the column that holds a field, such as prompt=ticketBody (repeatable)",
  ).argParser(addColumn);

/** The same in `data check` and `train`, so that one shows what the other will do. */
function withRowOptions(command: Command, trainOn: boolean): Command {
  const overlong = ["error", "skip", "truncate"];
  command
    .optionsGroup("Rows:")
    .addOption(columnOption())
    .addOption(
      choice("--markup <policy>", "for tags such as <tool_call> in messages", ["convert", "text"]).default("convert"),
    )
    .addOption(tokenizerOption())
    .option("--chat-format <name>", "the chat format, instead of the model's usual one", nonEmpty)
    .option("--max-length <tokens>", "the longest example", integer(1))
    .addOption(choice("--overlong <policy>", "what to do with a longer one", overlong).default("error"))
    .option("--skip-bad-rows", "leave out and count bad rows, instead of stopping at the first");
  if (!trainOn) return command;
  return command.addOption(choice("--train-on <messages>", "which assistant messages", ["all", "last"]).default("all"));
}

function withTrainOptions(command: Command, epochs: string): Command {
  const conflicting = (flags: string, description: string, parse: (text: string) => unknown, other: string): Option =>
    new Option(flags, description).argParser(parse).conflicts(other);
  return command
    .requiredOption("--data <files...>", FORMATS, paths)
    .option("-m, --model <name>", "the base model (with --local: tinkex/tiny)", nonEmpty)
    .requiredOption("-o, --out <directory>", "where the run is recorded; a run that is there is resumed", nonEmpty)
    .option("--local", "train on the built-in server, which is free and needs no key")
    .option("--checkpoint-every <steps>", "between checkpoints (default: 20)", integer(1))
    .option("--token-budget <count>", "stop before more tokens than this are used", integer(1))
    .optionsGroup("Training:")
    .option("--epochs <count>", `passes over the data (default: 1; tinkex/tiny: ${epochs})`, integer(1))
    .addOption(conflicting("--steps <count>", "the number of steps, instead of --epochs", integer(1), "epochs"))
    .option("--batch-size <rows>", "the rows in a step (default: 32; tinkex/tiny: 8)", integer(1))
    .option("--learning-rate <number>", "the peak (default: one that suits the model)", decimal(0, 1))
    .addOption(choice("--schedule <shape>", "of the learning rate", ["linear", "cosine", "constant"]).default("linear"))
    .option("--warmup-steps <count>", "the steps over which it first rises (default: 0)", integer())
    .option("--rank <number>", "of the LoRA adapter (default: 32)", integer(1))
    .option("--seed <number>", "for the order of rows and the first weights (default: 0)", integer())
    .addOption(conflicting("--from <path>", "start from the weights of a training checkpoint", checkpointPath, "rank"))
    .optionsGroup("Evaluation:")
    .option("--eval-data <files...>", "held-out rows, which are never trained on", paths)
    .addOption(conflicting("--holdout <rows>", "hold out this many rows of --data instead", integer(1), "evalData"))
    .option("--eval-every <steps>", "between evaluations (default: 20)", integer(1))
    .optionsGroup("Training:");
}

export function addTrainingCommands(program: Command, context: Context): void {
  const train = program.command("train").description("fine-tune a model on a dataset");
  const action = (kind: "sft" | "dpo") => async (options: TrainOptions) =>
    (await import("./train.js")).train(context, kind, options);
  const sft = train.command("sft").description("teach a model the assistant's messages of a dataset");
  withRowOptions(withTrainOptions(sft, "enough for 100 steps"), true).action(action("sft"));
  const dpo = train.command("dpo").description("teach a model to prefer chosen replies to rejected ones");
  withTrainOptions(dpo, "enough for 40 steps");
  dpo.option("--beta <number>", "the higher, the closer it stays to its first weights (default: 0.1)", decimal(1e-6));
  withRowOptions(dpo, false).action(action("dpo"));
  // Set last, so that the two do not inherit it.
  train.showHelpAfterError("The kind of training comes first: tinkex train sft, or tinkex train dpo.");

  const check = program
    .command("data")
    .description("work with datasets")
    .command("check")
    .description("check every row, count tokens and show an example, without a server")
    .argument("<files...>", FORMATS, paths)
    .requiredOption("-m, --model <name>", "a model's name, or a directory with its tokenizer", nonEmpty)
    .option(
      "--example <number>",
      "the row to show, counted from 1 (default: the first that is trained on)",
      integer(1),
    );
  withRowOptions(check, true).action(async (files: string[], options: CheckOptions) =>
    (await import("./check.js")).check(context, files, options),
  );
}
