import type { Command } from "commander";
import type { Context } from "../context.js";
import { addChatFlags, addDataFlags, addEpisodeFlags, DATA_FORMATS, localOption } from "../flags.js";
import { decimal, integer, modelOrPath, nonEmpty, repeated } from "../parse.js";
import type { EvalOptions } from "./evaluate.js";

export function addEvalCommand(program: Command, context: Context): void {
  const command = program
    .command("eval")
    .description("compare models or checkpoints on the same problems")
    .usage("[options] [-- <command...>]")
    .argument("[command...]", "an agent, as in train rl (default: exact match with the dataset's answers)")
    .requiredOption("--data <files...>", DATA_FORMATS, repeated(nonEmpty))
    .option(
      "-m, --model <name-or-path>",
      "a base model, a tinker:// path or a run's directory (repeatable; with --local: tinkex/tiny)",
      repeated(modelOrPath),
    )
    .option("-o, --out <directory>", "where results and episodes are saved (default: runs/eval-DATE-TIME)", nonEmpty)
    .addOption(localOption())
    .option("--dir <directory>", "with --local: the server folder that has the tinker:// paths", nonEmpty)
    .option("--samples <count>", "the episodes of each problem, for pass@k", integer(1), 1)
    .option("--seed <number>", "fixes the episodes' seeds, which are the same for every model", integer(), 0)
    .option("--temperature <number>", "0 always takes the likeliest token (default: 1)", decimal());
  addDataFlags(addChatFlags(addEpisodeFlags(command))).action(async (agent: string[], options: EvalOptions) =>
    (await import("./evaluate.js")).evaluateModels(context, options, agent),
  );
}
