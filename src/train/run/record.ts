import { invalid, messageOf, TinkerError } from "../../runtime/errors.js";
import { findMismatch, isRecord } from "../../runtime/schema.js";
import { COUNT, fields, TEXT } from "../check.js";
import { readIfThere } from "./files.js";

export const VERSION = 1;

export type Values = Record<string, unknown>;

/** What `run.json` holds. */
export interface RunRecord {
  version: number;
  settings: Values;
  state: Values;
  checkpoint?: { step: number; path: string };
  /** How many lines of `metrics.jsonl` came before the checkpoint. */
  metricsLines: number;
}

export const CHECKPOINT = fields({ step: COUNT, path: TEXT }, ["step", "path"]);

const RECORD = fields(
  {
    version: COUNT,
    settings: { type: ["object"] },
    state: { type: ["object"] },
    checkpoint: CHECKPOINT,
    metricsLines: COUNT,
  },
  ["version", "settings", "state", "metricsLines"],
);

export async function readRecord(file: string): Promise<RunRecord | undefined> {
  const text = await readIfThere(file);
  if (text === undefined) return undefined;
  const damaged = (problem: string): TinkerError =>
    invalid(`${file} is not the record of a run: ${problem}. Restore it, or choose another directory.`);
  let record: unknown;
  try {
    record = JSON.parse(text);
  } catch (error) {
    throw damaged(messageOf(error));
  }
  if (isRecord(record) && Number(record.version) > VERSION) {
    const message = `${file} has version ${record.version}, and this release reads version ${VERSION}. Upgrade tinkex, or choose another directory.`;
    throw new TinkerError(message, { code: "unsupported_version" });
  }
  const found = findMismatch(RECORD, record, "reply");
  if (found) throw damaged(`${found.at.slice(1) || "it"} ${found.problem}`);
  return record as RunRecord;
}

/** Each value that differs, in words. */
export function differences(before: unknown, now: unknown, name = ""): string[] {
  if (isRecord(before ?? {}) && isRecord(now ?? {})) {
    const [old, given] = [(before ?? {}) as Values, (now ?? {}) as Values];
    return Object.keys({ ...old, ...given }).flatMap((key) =>
      differences(old[key], given[key], name ? `${name}.${key}` : key),
    );
  }
  const [was, is] = [before, now].map((value) => JSON.stringify(value ?? undefined) ?? "not set") as [string, string];
  const short = (text: string): string => (text.length > 80 ? `${text.slice(0, 79)}…` : text);
  return was === is ? [] : [`${name} was ${short(was)} and is now ${short(is)}`];
}
