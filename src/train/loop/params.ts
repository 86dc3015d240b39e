import { join } from "node:path";
import { formatForModel } from "../../chat/index.js";
import { RENDERER_OPTIONS } from "../../chat/options.js";
import {
  type ChatSettings,
  describeMismatch,
  inheritSettings,
  type RecordedSettings,
  readChatMetadata,
} from "../../chat/settings.js";
import { hasStatus, invalid } from "../../runtime/core/errors.js";
import {
  ABOVE_ZERO,
  assertValid,
  COUNT,
  FLAG,
  FUNCTION,
  OBJECT,
  objectOf,
  POSITIVE,
  resolve,
  type Schema,
  TEXT,
} from "../../runtime/core/validation.js";
import { LENGTH_LIMIT } from "../datums/length.js";
import type { RunDirectoryParams } from "../run/directory.js";
import { readRecord, type Values } from "../run/record.js";
import { assertSchedule, SCHEDULE } from "../schedule.js";
import { PRICE_SOURCE } from "./prices.js";
import type { LoopParams } from "./types.js";

/** The fields of an optimizer's step, of which the schedule sets the learning rate. */
function stepFields(name: "AdamParams" | "OptimizerParams"): Record<string, Schema> {
  const { learning_rate: _, ...fields } = resolve({ $ref: name }).properties ?? {};
  return fields;
}

export const CHAT = objectOf({}, { ...RENDERER_OPTIONS, format: TEXT, date: TEXT, template: TEXT, variables: OBJECT });

export const REFERENCE: Schema = {
  ...objectOf({}, { base_model: TEXT, model_path: TEXT }),
  oneOf: [{ required: ["base_model"] }, { required: ["model_path"] }],
};

const COMMON: Record<keyof LoopParams, Schema> = {
  service: { type: ["object"] },
  base_model: TEXT,
  directory: TEXT,
  lora: { ...resolve({ $ref: "LoraConfig" }), required: [] },
  from: { type: ["string"], pattern: "^tinker://" },
  ...SCHEDULE,
  adam: objectOf({}, stepFields("AdamParams")),
  optimizer: { ...objectOf({ type: TEXT }, stepFields("OptimizerParams")), additionalProperties: true },
  batchSize: POSITIVE,
  epochs: POSITIVE,
  steps: POSITIVE,
  seed: COUNT,
  shuffle: FLAG,
  chat: CHAT,
  renderer: OBJECT,
  tokenizer: { type: ["object", "string"], minLength: 1 },
  ...LENGTH_LIMIT,
  evalEvery: POSITIVE,
  checkpointEvery: POSITIVE,
  checkpointTtlSeconds: { $ref: "TtlSeconds" },
  evaluators: { type: ["object"], additionalProperties: FUNCTION },
  saveEvery: POSITIVE,
  keepBest: objectOf({ metric: TEXT, mode: { enum: ["min", "max"] } }),
  tokenBudget: POSITIVE,
  costBudget: ABOVE_ZERO,
  prices: PRICE_SOURCE,
  loggers: { type: ["array"], items: { ...objectOf({ log: FUNCTION }), additionalProperties: true } },
  onProgress: FUNCTION,
};

const DEFAULTS = {
  schedule: "linear" as NonNullable<LoopParams["schedule"]>,
  warmupSteps: 0,
  batchSize: 32,
  seed: 0,
  shuffle: true,
  overlong: "error" as NonNullable<LoopParams["overlong"]>,
  evalEvery: 20,
  checkpointEvery: 20,
  checkpointTtlSeconds: 7 * 24 * 3600,
};

/** A loop's params with their defaults. */
export type Resolved<Params = unknown> = Params &
  LoopParams &
  typeof DEFAULTS & { learning_rate: number; stepsAhead?: number | undefined };

const EXCLUSIVE = [
  ["epochs", "steps"],
  ["lora", "from"],
  ["adam", "optimizer"],
  ["chat", "renderer"],
] as const;

const defined = (values: object): object =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));

/** Checks a loop's params, of which `own` describes those that are not common, and fills in the defaults. */
export function resolveParams<Params extends LoopParams>(
  params: Params,
  own: Schema,
  learning_rate: number,
  omitted: readonly string[] = [],
): Resolved<Params> {
  const properties = Object.entries({ ...COMMON, ...own.properties }).filter(([name]) => !omitted.includes(name));
  const required = ["service", "base_model", "directory", ...(own.required ?? [])].filter(
    (name) => !omitted.includes(name),
  );
  assertValid({ ...objectOf({}, Object.fromEntries(properties)), required }, params, "");
  const { service, optimizer, renderer, schedule } = params;
  assertSchedule(schedule);
  if (service && !service.createLoraTrainingClient)
    throw invalid("service must be a ServiceClient.", { param: "service" });
  if (renderer && typeof renderer.examples !== "function") {
    throw invalid("renderer must be a renderer, such as createRenderer gives.", { param: "renderer" });
  }
  for (const [param, other] of EXCLUSIVE) {
    if (params[param] && params[other]) throw invalid(`Give ${param} or ${other}, not both.`);
  }
  if (optimizer?.learning_rate !== undefined) {
    throw invalid("optimizer.learning_rate is not a known field.", { hint: "Give learning_rate beside optimizer." });
  }
  if (optimizer?.type === "adamw") assertValid(COMMON.adam, { ...optimizer, type: undefined }, "optimizer");
  return { ...DEFAULTS, learning_rate, ...defined(params) } as Resolved<Params>;
}

const CHAT_NAMES = Object.keys(CHAT.properties ?? {});

/** The chat settings among a run's settings. */
export const chatSettingsOf = (settings: Readonly<Values>): ChatSettings =>
  defined(Object.fromEntries(CHAT_NAMES.map((name) => [name, settings[name]]))) as ChatSettings;

/** Whatever has an effect on the final weights, and so may not change in a resumed run. */
export async function runIdentity(
  params: Resolved,
  own: object,
  signal: AbortSignal | undefined,
): Promise<RunDirectoryParams & { chatWarning: string | undefined }> {
  const { directory, base_model, from, learning_rate, warmupSteps, adam, optimizer, batchSize, steps } = params;
  const { seed, shuffle, chat = {}, maxLength, overlong, epochs = steps ? undefined : 1 } = params;
  const lora = from ? undefined : { rank: 32, seed, ...defined(params.lora ?? {}) };
  const schedule = typeof params.schedule === "function" ? "custom" : params.schedule;
  const updates = { learning_rate, schedule, warmupSteps, adam, optimizer };
  const order = { batchSize, epochs, steps, seed, shuffle };
  const renderer = params.renderer && "custom";

  // A record that cannot be read is reported when the directory is opened.
  const earlier = await readRecord(join(directory, "run.json")).catch(() => undefined);
  const recorded = from && !renderer && !earlier?.checkpoint ? await chatSettingsAt(params, from, signal) : undefined;
  const inherited = { format: formatForModel(base_model), ...inheritSettings(chat, recorded) };
  const today = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  // A resumed run keeps the value that it began with for each of these, where none is given.
  const defaults = {
    ...(from && Object.fromEntries(CHAT_NAMES.map((name) => [name, undefined]))),
    date: today,
    ...inherited,
  };
  return {
    directory,
    settings: { ...own, base_model, from, lora, ...updates, ...order, ...chat, renderer, maxLength, overlong },
    defaults,
    chatWarning: recorded && describeMismatch(inherited, recorded),
  };
}

/** The chat settings that a checkpoint was trained with, if the server keeps and shows them. */
export async function chatSettingsAt(
  { service }: Pick<Resolved, "service">,
  path: string,
  signal: AbortSignal | undefined,
): Promise<RecordedSettings | undefined> {
  const run = await service.rest.getTrainingRun({ path }, { signal }).catch((error: unknown) => {
    // The run of a public checkpoint is not shown, and some servers answer 500 for an unknown one. Loading finds a wrong path.
    if (!hasStatus(error, 403, 404, 405, 500, 501)) throw error;
  });
  return readChatMetadata(run?.user_metadata);
}
