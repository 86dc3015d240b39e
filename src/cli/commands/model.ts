import type { Command } from "commander";
import type { Schemas } from "../../index.js";
import type { Context } from "../context.js";
import { printList } from "../listing.js";

type Model = Schemas["SupportedModel"];

/** Some servers list `capabilities` in place of `trainable` and `sampleable`. */
const can = ({ capabilities }: Model, capability: string): boolean | undefined => capabilities?.includes(capability);

export function addModelCommands(program: Command, context: Context): void {
  program
    .command("model")
    .description("see the available base models")
    .command("list")
    .description("list the base models")
    .argument("[substring]", "only those whose name contains this, ignoring case")
    .action((substring = "") =>
      printList<Model>(context, {
        noun: substring ? `models with "${substring}" in their name` : "models",
        limit: 0,
        async *items(rest, _, call) {
          const { supported_models } = await rest.getServerCapabilities({}, call);
          yield* supported_models.filter(({ model_name }) =>
            (model_name ?? "").toLowerCase().includes(substring.toLowerCase()),
          );
        },
        columns: {
          name: (model) => model.model_name,
          context: (model) => model.max_context_length,
          trainable: (model) => model.trainable ?? can(model, "training"),
          sampleable: (model) => model.sampleable ?? can(model, "sampling"),
        },
      }),
    );
}
