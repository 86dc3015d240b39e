import { once } from "node:events";
import { type Command, Option } from "commander";
import { samplerTokenizer, withSampler, withService } from "../clients.js";
import type { Context } from "../context.js";
import { UsageError } from "../errors.js";
import { addChatFlags, type ChatOptions, chatParams } from "../flags.js";
import { json } from "../output/text.js";
import { integer, modelOrPath, nonEmpty, repeated } from "../parse.js";
import { isLoopback } from "./serve.js";

interface Options extends ChatOptions {
  model: string;
  host?: string;
  port?: number;
  apiKey?: string;
  maxBodyBytes?: number;
  maxTokens?: number;
  ignoreField?: string[];
}

const KEY_VARIABLE = "TINKEX_GATEWAY_API_KEY";

export function addGatewayCommand(program: Command, context: Context): void {
  const command = program
    .command("gateway")
    .description("serve a model or a checkpoint to OpenAI and Anthropic clients, until Ctrl-C")
    .requiredOption("-m, --model <name-or-path>", "a base model, a tinker:// path or a run's directory", modelOrPath)
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)", nonEmpty)
    .option("--port <number>", "the port to listen on (default: a free one)", integer(0, 65535))
    .addOption(
      new Option("--api-key <key>", "the key that clients must send (default: a random one)").env(KEY_VARIABLE),
    )
    .option("--max-body-bytes <count>", "refuse larger requests (default: 33554432)", integer(1, 2 ** 31))
    .option("--max-tokens <count>", "the most tokens in one reply (default: what is asked for, or 2048)", integer(1))
    .option("--ignore-field <name>", "drop this request field instead of refusing it (repeatable)", repeated(nonEmpty));
  addChatFlags(command).action(async (options: Options) => {
    const { model, host, port, apiKey, maxBodyBytes } = options;
    // Commander would print a value that a parser refuses.
    if (apiKey !== undefined && !/^[!-~]+$/.test(apiKey)) {
      throw new UsageError(`The key in --api-key or ${KEY_VARIABLE} must be ASCII text without spaces.`);
    }
    if (host && !isLoopback(host)) {
      context.note(`warning: Other machines can reach ${host}. The key travels unencrypted, and spends your money.`);
    }
    const [chat, { startGateway }] = await Promise.all([chatParams(options), import("../../gateway/index.js")]);
    await withService(context, (service) =>
      withSampler(context, service, model, async (sampler) => {
        const { env, close } = await startGateway({
          ...{ sampler, host, port, apiKey, maxBodyBytes, ...chat },
          tokenizer: await samplerTokenizer(context, sampler, options.tokenizer),
          sampling_params: { max_tokens: options.maxTokens },
          ignoreFields: options.ignoreField,
          onError: (error) => context.note(`A request failed: ${error.message}`),
        });
        context.note(`Serving ${model}. Each request is a sample that the service may bill. Stop it with Ctrl-C.`);
        // A key that the user chose may be in use elsewhere, and stays out of logs.
        const shown = Object.entries(env).filter(([name]) => apiKey === undefined || !name.endsWith("_KEY"));
        // On one line, for a script that waits for it while the gateway runs on.
        if (context.options.format === "json") context.print(json(Object.fromEntries(shown), 0));
        else context.print(shown.map(([name, value]) => `export ${name}='${value}'`).join("\n"));
        if (!context.io.signal.aborted) await once(context.io.signal, "abort");
        await close();
      }),
    );
  });
}
