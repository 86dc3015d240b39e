import { formatForModel } from "../../chat/index.js";
import { invalid } from "../../runtime/core/errors.js";
import {
  assertValid,
  COUNT,
  FLAG,
  FUNCTION,
  objectOf,
  POSITIVE,
  resolve,
  type Schema,
  TEXT,
} from "../../runtime/core/validation.js";
import { LENGTH_LIMIT } from "../datums/length.js";
import type { RunDirectoryParams } from "../run/directory.js";
import { SCHEDULE } from "../schedule.js";
import type { LoopParams } from "./types.js";

const { learning_rate: _, ...ADAM } = resolve({ $ref: "AdamParams" }).properties ?? {};

const COMMON: Record<keyof LoopParams, Schema> = {
  service: { type: ["object"] },
  base_model: TEXT,
  directory: TEXT,
  lora: { ...resolve({ $ref: "LoraConfig" }), required: [] },
  from: { type: ["string"], pattern: "^tinker://" },
  ...SCHEDULE,
  adam: objectOf({}, ADAM),
  batchSize: POSITIVE,
  epochs: POSITIVE,
  steps: POSITIVE,
  seed: COUNT,
  shuffle: FLAG,
  chat: objectOf({}, { format: TEXT, date: TEXT, template: TEXT, variables: { type: ["object"] } }),
  tokenizer: { type: ["object", "string"], minLength: 1 },
  ...LENGTH_LIMIT,
  evalEvery: POSITIVE,
  checkpointEvery: POSITIVE,
  checkpointTtlSeconds: { $ref: "TtlSeconds" },
  tokenBudget: POSITIVE,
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

export type Resolved<Params = unknown> = Params & LoopParams & typeof DEFAULTS & { learning_rate: number };

const defined = (values: object): object =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));

/** Checks a loop's params, of which `own` describes those that are not common, and fills in the defaults. */
export function resolveParams<Params extends LoopParams>(
  params: Params,
  own: Schema,
  learning_rate: number,
): Resolved<Params> {
  const required = ["service", "base_model", "directory", ...(own.required ?? [])];
  assertValid({ ...objectOf({}, { ...COMMON, ...own.properties }), required: required }, params, "");
  if (!params.service.createLoraTrainingClient) throw invalid("service must be a ServiceClient.");
  if (params.epochs && params.steps) throw invalid("Give epochs or steps, not both.");
  if (params.from && params.lora) throw invalid("lora cannot be given with from, whose adapter has its own settings.");
  return { ...DEFAULTS, learning_rate, ...defined(params) } as Resolved<Params>;
}

/** Whatever has an effect on the final weights, and so may not change in a resumed run. */
export function runIdentity(params: Resolved, own: object): RunDirectoryParams {
  const { directory, base_model, from, learning_rate, schedule, warmupSteps, adam, batchSize, steps } = params;
  const { seed, shuffle, chat, maxLength, overlong, epochs = steps ? undefined : 1 } = params;
  const lora = from ? undefined : { rank: 32, seed, ...defined(params.lora ?? {}) };
  const optimizer = { learning_rate, schedule, warmupSteps, adam };
  const order = { batchSize, epochs, steps, seed, shuffle };
  const today = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  return {
    directory,
    settings: { ...own, base_model, from, lora, ...optimizer, ...order, ...chat, maxLength, overlong },
    defaults: { format: formatForModel(base_model), date: today },
  };
}
