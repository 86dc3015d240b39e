import type { Command } from "commander";
import type { Context } from "../context.js";
import { Failure } from "../errors.js";
import { table } from "../output/table.js";

export function addAuthCommands(program: Command, context: Context): void {
  const auth = program.command("auth").description("check the way to the server");
  auth
    .command("status")
    .description("check the URL, the credential and the protocol level, and say what to fix")
    .action(async () => {
      const { diagnose } = await import("./diagnose.js");
      const checks = await diagnose(context);
      const failed = checks.find(({ status }) => status === "failed");
      context.result(
        { ok: !failed, checks },
        table(checks, { check: ({ name }) => name, status: ({ status }) => status, detail: ({ detail }) => detail }),
      );
      if (failed) throw new Failure(failed.fix);
    });
  auth.showHelpAfterError("There is only auth status. In place of logging in, set TINKER_API_KEY.");
}
