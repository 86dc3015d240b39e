import { readFile } from "node:fs/promises";
import { invalid, messageOf, TinkerError } from "../../runtime/core/errors.js";
import { unlessAbsent } from "../../runtime/core/files.js";
import { encodingOf, fileParser } from "../../runtime/core/text.js";
import { COUNT, findMismatch, isRecord, objectOf, TEXT } from "../../runtime/core/validation.js";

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

export const CHECKPOINT = objectOf({ step: COUNT, path: TEXT });

const RECORD = objectOf(
  { version: COUNT, settings: { type: ["object"] }, state: { type: ["object"] }, metricsLines: COUNT },
  { checkpoint: CHECKPOINT },
);

const parseFile = fileParser({ unreadable: "file", damaged: "validation" });

export async function readRecord(file: string): Promise<RunRecord | undefined> {
  const hint = "Restore it, or choose another directory.";
  const record = await parseFile(file, hint, (text): unknown => {
    try {
      return JSON.parse(text);
    } catch (cause) {
      throw new Error(`it is not the record of a run (${messageOf(cause)})`, { cause });
    }
  });
  if (record === undefined) return undefined;
  if (isRecord(record) && Number(record.version) > VERSION) {
    throw new TinkerError(`${file} has version ${record.version}, and this release reads version ${VERSION}.`, {
      code: "unsupported_version",
      hint: "Upgrade tinkex, or choose another directory.",
    });
  }
  const found = findMismatch(RECORD, record, "reply");
  if (!found) return record as RunRecord;
  throw invalid(`${file} is not the record of a run: ${found.at.slice(1) || "it"} ${found.problem}.`, { hint });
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

/** A file's lines, however an editor saved it. Decoding is lenient, because a kill may have cut the last character. */
export async function readLines(path: string): Promise<string[]> {
  const bytes = await readFile(path).catch(unlessAbsent);
  const text = bytes ? new TextDecoder(encodingOf(bytes)).decode(bytes) : "";
  return text.split(/[\r\n]+/).filter((line) => line.trim());
}
