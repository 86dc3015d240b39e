import type { EndpointParams } from "../../generated/endpoints.js";
import { invalidParam } from "../core/errors.js";
import type { GetBillingUsageParams } from "./params.js";

const HOUR_MS = 3_600_000;
const MAX_DAYS = 14;

/** An ISO time in milliseconds, or NaN. Without a zone it is in UTC, where `Date` would take local time. */
export function parseTime(text: string): number {
  const [, day, time = "00:00", zone = "Z"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/i.exec(text.trim()) ?? [];
  // `Date` would read February 30 as a day in March.
  if (!day || new Date(day).toJSON()?.startsWith(day) !== true) return Number.NaN;
  return Date.parse(`${day}T${time}${zone}`);
}

export function billingSpan(params: GetBillingUsageParams): EndpointParams["getBillingUsage"] {
  const hour = (param: "starting_on" | "ending_before"): number => {
    const value = params[param];
    const ms = value instanceof Date ? value.getTime() : parseTime(String(value));
    if (Number.isNaN(ms))
      throw invalidParam(param, "is not a time.", "Write it as 2026-11-01 or 2026-11-01T08:00:00Z.");
    if (ms % HOUR_MS !== 0) throw invalidParam(param, "must be a whole UTC hour, as in 2026-11-01T08:00:00Z.");
    return ms;
  };
  const [start, end] = [hour("starting_on"), hour("ending_before")];
  if (end <= start) throw invalidParam("ending_before", "must be later than starting_on.");
  if (end - start > MAX_DAYS * 24 * HOUR_MS) {
    throw invalidParam(
      "ending_before",
      `must be at most ${MAX_DAYS} days after starting_on.`,
      "Request the span in parts.",
    );
  }
  const iso = (ms: number): string => new Date(ms).toISOString().replace(".000", "");
  return { ...params, starting_on: iso(start), ending_before: iso(end) };
}
