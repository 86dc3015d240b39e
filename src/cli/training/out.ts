import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { readRecord } from "../../train/run/record.js";
import { Failure } from "../errors.js";
import type { TrainOptions } from "./options.js";

/** Where `--local` keeps its server's checkpoints. */
export const serverDirectory = (out: string): string => join(out, "server");

export const chartFile = (out: string): string => join(out, "loss.svg");

export const metricsFile = (out: string): string => join(out, "metrics.jsonl");

/** Refuses, before anything is written, an `--out` in which the command would replace or add to what is not a run's. */
export async function checkOut({ out, local }: TrainOptions): Promise<void> {
  if (!existsSync(out)) return;
  if (!statSync(out).isDirectory()) throw new Failure(`--out must be a directory, and ${out} is a file.`);
  if (await readRecord(join(out, "run.json"))) return;
  const taken = [chartFile(out), metricsFile(out)].find(existsSync) ?? (local && foreign(serverDirectory(out)));
  if (taken) throw new Failure(`${taken} is in the way, and is not from a run. Choose another directory for --out.`);
}

/** A start that failed leaves a server's folder, with its index, and no record. */
const foreign = (path: string): string | false =>
  existsSync(path) &&
  !existsSync(join(path, "index.json")) &&
  (!statSync(path).isDirectory() || readdirSync(path).length > 0) &&
  path;
