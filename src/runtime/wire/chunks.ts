import { createHash } from "node:crypto";
import type { Schemas } from "../../generated/client.js";
import type { BatchDatum } from "./batch.js";
import { estimateInputBytes } from "./model-input.js";
import { estimateTensorBytes } from "./tensor.js";

/** The datums of one request. */
export interface BatchChunk {
  data: BatchDatum[];
  bytes: number;
}

export const estimateDatumBytes = ({ model_input, loss_fn_inputs }: BatchDatum): number =>
  Object.values(loss_fn_inputs).reduce(
    (sum, tensor) => sum + estimateTensorBytes(tensor),
    estimateInputBytes(model_input, 4),
  );

/** Splits a batch in order. A datum that is over the byte limit by itself is sent alone. */
export function splitBatch(data: readonly BatchDatum[], maxDatums: number, maxBytes: number): BatchChunk[] {
  const chunks: BatchChunk[] = [];
  for (const datum of data) {
    const bytes = estimateDatumBytes(datum);
    const last = chunks.at(-1);
    if (last && last.data.length < maxDatums && last.bytes + bytes <= maxBytes) {
      last.data.push(datum);
      last.bytes += bytes;
    } else {
      chunks.push({ data: [datum], bytes });
    }
  }
  return chunks;
}

type Output = Schemas["ForwardBackwardOutput"];
type Reduce = (values: number[], weights: number[]) => number;

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const max = (values: number[]): number => values.reduce((a, b) => Math.max(a, b));
const mean: Reduce = (values, weights) => sum(values.map((value, i) => value * (weights[i] ?? 0))) / sum(weights);

const REDUCTIONS = new Map<string, Reduce>([
  ["sum", sum],
  ["min", (values) => values.reduce((a, b) => Math.min(a, b))],
  ["max", max],
  ["mean", mean],
  ["slack", (values, weights) => max(values) - mean(values, weights)],
  [
    "hash_unordered",
    (values) => createHash("sha256").update(values.map(Math.trunc).sort().join()).digest().readUIntBE(0, 6),
  ],
]);

/** Joins the results of a batch's chunks. A metric is dropped unless its name gives a rule and every chunk has it. */
export function mergeOutputs(outputs: readonly Output[]): Output {
  const [first = { loss_fn_output_type: "", loss_fn_outputs: [], metrics: {} }] = outputs;
  if (outputs.length <= 1) return first;
  const counts = outputs.map((output) => output.loss_fn_outputs.length);
  const weights = sum(counts) > 0 ? counts : counts.map(() => 1);
  const metrics = Object.keys(first.metrics).flatMap((key): [string, number][] => {
    const values = outputs.flatMap((output) => output.metrics[key] ?? []);
    const rule = /:([^:]*)$/.exec(key)?.[1] ?? "";
    if (values.length < outputs.length) return [];
    if (rule === "unique") return values.map((value, i) => [i === 0 ? key : `${key}_${i}`, value]);
    const reduce = REDUCTIONS.get(rule);
    return reduce ? [[key, reduce(values, weights)]] : [];
  });
  return {
    ...first,
    loss_fn_outputs: outputs.flatMap((output) => output.loss_fn_outputs),
    metrics: Object.fromEntries(metrics),
  };
}
