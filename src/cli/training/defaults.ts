import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import type { Kind, TrainOptions } from "./options.js";

/** Tinker's published rule, 5e-4 × (2000 / hidden size)^p, rounded. It was fitted to Qwen and Llama alone. */
const SUPERVISED_RATES: [model: RegExp, rate: number][] = [
  [/^Qwen\//i, 4.7e-4],
  [/^meta-llama\/.*-1B/i, 4.9e-4],
  [/^meta-llama\/.*-3B/i, 3.6e-4],
  [/^meta-llama\/.*-8B/i, 2.9e-4],
  [/^meta-llama\/.*-70B/i, 1.7e-4],
];

/** The tiny model knows no language, so it needs large steps, and many of them even from a handful of rows. */
const TINY = { sft: { rate: 1e-2, steps: 100 }, dpo: { rate: 1e-3, steps: 40 } };

/** The settings whose defaults depend on the model. */
export function paceOf(
  kind: Kind,
  { model, epochs, steps, batchSize, learningRate }: TrainOptions & { model: string },
  rows: number,
): { learning_rate: number; batchSize: number; epochs: number | undefined; steps: number | undefined } {
  const tiny = model === TINY_MODEL ? TINY[kind] : undefined;
  const usual = kind === "dpo" ? 1e-5 : (SUPERVISED_RATES.find(([pattern]) => pattern.test(model))?.[1] ?? 1e-4);
  batchSize ??= tiny ? 8 : 32;
  if (tiny && steps === undefined) epochs ??= Math.ceil(tiny.steps / Math.ceil(rows / batchSize));
  return { learning_rate: learningRate ?? tiny?.rate ?? usual, batchSize, epochs, steps };
}
