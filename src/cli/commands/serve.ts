import type { Command } from "commander";
import type { Context } from "../context.js";
import { json } from "../output/text.js";
import { nonEmpty } from "../parse.js";
import { addListenFlags, type ListenOptions, untilInterrupted } from "../serving.js";

export function addServeCommand(program: Command, context: Context): void {
  const command = program.command("serve").description("run the local server, for testing, until Ctrl-C");
  addListenFlags(command, context, { keyVariable: "TINKEX_LOCAL_API_KEY", maxBodyBytes: 64 * 2 ** 20 })
    .option("--dir <directory>", "keep checkpoints here, across restarts", nonEmpty)
    .action(async ({ dir: directory, ...options }: ListenOptions & { dir?: string }) => {
      const { startLocalServer } = await import("../../local/index.js");
      const { baseUrl, apiKey, close } = await startLocalServer({ ...options, directory });
      // A key that the user chose may be in use elsewhere, and stays out of logs.
      const madeKey = options.apiKey === undefined ? apiKey : undefined;
      const kept = directory ? `kept in ${directory}` : "lost when it stops";
      context.note(`Serving tinkex/tiny, a model for tests. Checkpoints are ${kept}. Stop it with Ctrl-C.`);
      // On one line, for a script that waits for it while the server runs on.
      if (context.options.format === "json") context.print(json({ base_url: baseUrl, api_key: madeKey }, 0));
      else context.print(`export TINKER_BASE_URL='${baseUrl}'${madeKey ? `\nexport TINKER_API_KEY='${madeKey}'` : ""}`);
      await untilInterrupted(context);
      await close();
    });
}
