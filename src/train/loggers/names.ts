import { isRecord } from "../../runtime/core/validation.js";
import type { MetricsEntry } from "../run/read.js";

/** An entry's metrics as `train/NAME` or `eval/NAME`, because steps and evaluations share names such as `loss`. */
export const prefixedMetrics = ({ type, metrics }: MetricsEntry): [name: string, value: number][] =>
  Object.entries(metrics).map(([name, value]) => [`${type === "eval" ? "eval" : "train"}/${name}`, value]);

/** Nested settings as text under dotted names, such as `["lora.rank", "32"]`. */
export function flattenSettings(settings: Readonly<Record<string, unknown>>): [name: string, value: string][] {
  return Object.entries(settings).flatMap(([name, value]): [string, string][] => {
    if (isRecord(value)) return flattenSettings(value).map(([inner, text]) => [`${name}.${inner}`, text]);
    return value === undefined ? [] : [[name, typeof value === "string" ? value : JSON.stringify(value)]];
  });
}
