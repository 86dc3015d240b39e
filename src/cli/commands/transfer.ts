import { join } from "node:path";
import type { Command } from "commander";
import { withRest } from "../clients.js";
import type { Context } from "../context.js";
import { fileName } from "../files.js";
import { safeLine } from "../output/safe.js";
import { checkpointPath, nonEmpty } from "../parse.js";

export function addTransferCommands(group: Command, context: Context): void {
  const onProgress = context.progress.transfer;

  group
    .command("download")
    .description("download a checkpoint into a folder named after its path")
    .argument("<path>", "a tinker:// path", checkpointPath)
    .option("-o, --output <directory>", "where to make that folder", nonEmpty, ".")
    .option("--force", "replace an earlier download")
    .action(async (path: string, { output, force: overwrite }: { output: string; force?: boolean }) => {
      const directory = join(output, fileName(path.slice("tinker://".length)));
      context.progress.update("Waiting for the server to prepare the files");
      const saved = await withRest(context, (rest, call) =>
        rest.downloadCheckpoint({ path, directory, overwrite, onProgress }, call),
      );
      context.result(saved, [`Wrote ${saved.directory}`, ...saved.files.map((file) => safeLine(file))].join("\n  "));
    });

  group
    .command("upload")
    .description("make a checkpoint of an adapter's folder, and print its path")
    .argument("<directory>", "the folder with adapter_config.json and adapter_model.safetensors", nonEmpty)
    .option("--base-model <name>", "the base model (default: as adapter_config.json says)", nonEmpty)
    .option("--project-id <id>", "the project to put it in (default: TINKER_PROJECT_ID)", nonEmpty)
    .action(async (directory: string, { baseModel, projectId }: { baseModel?: string; projectId?: string }) => {
      const params = { directory, base_model: baseModel, destination_project_id: projectId, onProgress };
      const made = await withRest(context, (rest, call) => rest.uploadCheckpoint(params, call));
      context.result(made, safeLine(made.path));
    });
}
