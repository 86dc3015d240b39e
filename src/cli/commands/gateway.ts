import type { Command } from "commander";
import { samplerTokenizer, withNamedSampler } from "../clients.js";
import type { Context } from "../context.js";
import {
  addChatFlags,
  addGatewayFlags,
  type ChatOptions,
  chatParams,
  type GatewayFlags,
  localOption,
} from "../flags.js";
import { json } from "../output/text.js";
import { integer, modelOrPath } from "../parse.js";
import { addListenFlags, type ListenOptions, untilInterrupted } from "../serving.js";

interface Options extends ChatOptions, ListenOptions, GatewayFlags {
  model: string;
  local?: boolean;
  maxTokens?: number;
}

export function addGatewayCommand(program: Command, context: Context): void {
  const command = program
    .command("gateway")
    .description("serve a model or a checkpoint to OpenAI and Anthropic clients, until Ctrl-C")
    .requiredOption("-m, --model <name-or-path>", "a base model, a tinker:// path or a run's directory", modelOrPath)
    .option("--max-tokens <count>", "the most tokens in one reply (default: what is asked for, or 2048)", integer(1));
  addListenFlags(command.addOption(localOption()), context, {
    keyVariable: "TINKEX_GATEWAY_API_KEY",
    maxBodyBytes: 32 * 2 ** 20,
  });
  addChatFlags(addGatewayFlags(command, "auto")).action(async (options: Options) => {
    const { model, host, port, apiKey, maxBodyBytes, reuseTokens } = options;
    const [chat, { startGateway }] = await Promise.all([chatParams(options), import("../../gateway/index.js")]);
    await withNamedSampler(context, options, async (sampler, server) => {
      const { env, close } = await startGateway({
        ...{ sampler, host, port, apiKey, maxBodyBytes, reuseTokens, ...chat },
        tokenizer: await samplerTokenizer(context, sampler, options.tokenizer),
        sampling_params: { max_tokens: options.maxTokens },
        ignoreFields: options.ignoreField,
        onError: (error) => context.note(`A request failed: ${error.message}`),
      });
      context.note(
        `Serving ${model}. ${server ? "" : "Each request is a sample that the service may bill. "}Stop it with Ctrl-C.`,
      );
      // A key that the user chose may be in use elsewhere, and stays out of logs.
      const shown = Object.entries(env).filter(([name]) => apiKey === undefined || !name.endsWith("_KEY"));
      // On one line, for a script that waits for it while the gateway runs on.
      if (context.options.format === "json") context.print(json(Object.fromEntries(shown), 0));
      else context.print(shown.map(([name, value]) => `export ${name}='${value}'`).join("\n"));
      await untilInterrupted(context, server?.failed).finally(close);
    });
  });
}
