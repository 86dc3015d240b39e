import { onTestFinished, vi } from "vitest";
import { TINY } from "../local/support.js";
import { KEY, localService } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";
import { tinkex } from "./support.js";

export function setEnv(values) {
  for (const [name, value] of Object.entries(values)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

const pointAt = ({ baseUrl, apiKey = KEY }) => setEnv({ TINKER_BASE_URL: baseUrl, TINKER_API_KEY: apiKey });

/** A local server that commands find through the environment, with one run and its training checkpoints. */
export async function local(names = [], options = {}) {
  const { server, service } = await localService(options);
  pointAt(server);
  const training = await service.createLoraTrainingClient({ ...TINY, user_metadata: { team: "search" } });
  const paths = [];
  for (const name of names) paths.push((await training.saveState({ name })).path);
  return { server, service, training, paths, run: training.modelId };
}

export async function scripted(script) {
  const server = await scriptedServer(script);
  pointAt(server);
  return server;
}

export const always = (json) => () => ({ json });

/** What a command prints with `--format json`. */
export const jsonOf = async (...argv) => JSON.parse((await tinkex([...argv, "--format", "json"])).stdout);

/** A table as rows of cells. */
export const cells = (text) =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => line.split(/ {2,}/));
