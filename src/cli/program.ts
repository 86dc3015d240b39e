import { Command, Option } from "commander";
import { VERSION } from "../runtime/core/config.js";
import { addAuthCommands } from "./commands/auth.js";
import { addBillingCommands } from "./commands/billing.js";
import { addCheckpointCommands } from "./commands/checkpoint.js";
import { addGatewayCommand } from "./commands/gateway.js";
import { addModelCommands } from "./commands/model.js";
import { addRunCommands } from "./commands/run.js";
import { addSampleCommand } from "./commands/sample.js";
import { addServeCommand } from "./commands/serve.js";
import { addSessionCommands } from "./commands/session.js";
import { Context, type GlobalOptions } from "./context.js";
import { addEvalCommand } from "./evaluation/index.js";
import type { Io } from "./io.js";
import { safeText } from "./output/safe.js";
import { nonEmpty } from "./parse.js";
import { addReportCommand } from "./report/index.js";
import { addTrainingCommands } from "./training/index.js";

/** Groups import the clients inside their actions, so that `--help` loads little. */
export function createProgram(argv: readonly string[], io: Io): { program: Command; context: Context } {
  // Subcommands inherit these settings, as long as they are made with `.command()`.
  const program = new Command("tinkex")
    .description("Train, sample and manage models on a Tinker-compatible service.")
    .addOption(new Option("-f, --format <format>", "how to print results").choices(["table", "json"]).default("table"))
    .option("--base-url <url>", "the server (default: TINKER_BASE_URL, then the hosted service)", nonEmpty)
    .version(VERSION, "--version", "print the version")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "print the help of a command")
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("Add --help to see the usage.")
    .exitOverride()
    .configureOutput({
      writeOut: (text) => io.stdout.write(text),
      writeErr: (text) => io.stderr.write(safeText(text)),
    });
  const context = new Context(io, argv, program.opts<GlobalOptions>());
  program.hook("preAction", (_, command) => {
    context.command = command;
  });

  addTrainingCommands(program, context);
  addEvalCommand(program, context);
  addReportCommand(program, context);
  addSampleCommand(program, context);
  addModelCommands(program, context);
  addRunCommands(program, context);
  addCheckpointCommands(program, context);
  addSessionCommands(program, context);
  addBillingCommands(program, context);
  addAuthCommands(program, context);
  addGatewayCommand(program, context);
  addServeCommand(program, context);
  program
    .command("version")
    .description("print the version and the protocol level")
    .action(async () => {
      const { PROTOCOL_VERSION: protocol } = await import("../generated/operations.js");
      context.result({ version: VERSION, protocol_version: protocol }, `tinkex ${VERSION} (protocol ${protocol})`);
    });
  return { program, context };
}
