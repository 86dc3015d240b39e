import { once } from "node:events";
import { type Command, Option } from "commander";
import type { Context } from "../context.js";
import { UsageError } from "../errors.js";
import { json } from "../output/text.js";
import { integer, nonEmpty } from "../parse.js";

interface Options {
  host?: string;
  port?: number;
  apiKey?: string;
  dir?: string;
  maxBodyBytes?: number;
}

export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|::1)$/i.test(host);

export function addServeCommand(program: Command, context: Context): void {
  program
    .command("serve")
    .description("run the local server, for testing, until Ctrl-C")
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)", nonEmpty)
    .option("--port <number>", "the port to listen on (default: a free one)", integer(0, 65535))
    .addOption(new Option("--api-key <key>", "the key to accept, in place of a random one").env("TINKEX_LOCAL_API_KEY"))
    .option("--dir <directory>", "keep checkpoints here, across restarts", nonEmpty)
    .option("--max-body-bytes <count>", "refuse larger requests (default: 67108864)", integer(1, 2 ** 31))
    .action(async ({ dir: directory, ...options }: Options) => {
      // Not in a parser, whose refusal would print the key.
      if (options.apiKey !== undefined && !/^[!-~]+$/.test(options.apiKey)) {
        const problem = options.apiKey ? "has a space or a character that is not ASCII" : "is empty";
        throw new UsageError(`The key in --api-key or TINKEX_LOCAL_API_KEY ${problem}. Change it, or leave it out.`);
      }
      const { startLocalServer } = await import("../../local/index.js");
      const { baseUrl, apiKey, close } = await startLocalServer({ ...options, directory });
      // A key that the user chose may be in use elsewhere, and stays out of logs.
      const madeKey = options.apiKey === undefined ? apiKey : undefined;
      if (options.host && !isLoopback(options.host))
        context.note(`warning: Other machines can reach ${options.host}, and the key and all data travel unencrypted.`);
      const kept = directory ? `kept in ${directory}` : "lost when it stops";
      context.note(`Serving tinkex/tiny, a model for tests. Checkpoints are ${kept}. Stop it with Ctrl-C.`);
      // On one line, for a script that waits for it while the server runs on.
      if (context.options.format === "json") context.print(json({ base_url: baseUrl, api_key: madeKey }, 0));
      else context.print(`export TINKER_BASE_URL='${baseUrl}'${madeKey ? `\nexport TINKER_API_KEY='${madeKey}'` : ""}`);
      if (!context.io.signal.aborted) await once(context.io.signal, "abort");
      await close();
    });
}
