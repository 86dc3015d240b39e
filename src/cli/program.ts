import { Command, Option } from "commander";
import { VERSION } from "../runtime/version.js";
import { Context, type GlobalOptions } from "./context.js";
import type { Io } from "./io.js";
import { safeText } from "./output/safe.js";

/** Groups import the clients inside their actions, so that `--help` loads little. */
export function createProgram(io: Io): { program: Command; context: Context } {
  // Subcommands inherit these settings, as long as they are made with `.command()`.
  const program = new Command("tinkex")
    .description("Train, sample and manage models on a Tinker-compatible service.")
    .addOption(new Option("-f, --format <format>", "how to print results").choices(["table", "json"]).default("table"))
    .option("--base-url <url>", "the server (default: TINKER_BASE_URL, then the hosted service)")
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
  const context = new Context(io, program.opts<GlobalOptions>());

  program
    .command("version")
    .description("print the version and the protocol level")
    .action(async () => {
      const { PROTOCOL_VERSION: protocol } = await import("../generated/operations.js");
      context.result({ version: VERSION, protocol_version: protocol }, `tinkex ${VERSION} (protocol ${protocol})`);
    });
  return { program, context };
}
