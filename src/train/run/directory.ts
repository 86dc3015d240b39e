import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf, misconfigured, TinkerError } from "../../runtime/errors.js";
import { replaceFile, writeThrough } from "../../runtime/files/atomic.js";
import { assertValid } from "../../runtime/schema.js";
import { fields, type Schema, TEXT } from "../check.js";
import { readIfThere } from "./files.js";
import { type Lock, lockDirectory } from "./lock.js";
import { CHECKPOINT, differences, type RunRecord, readRecord, type Values, VERSION } from "./record.js";

/** Which run to open. */
export interface RunDirectoryParams {
  /** It is created if it is missing. */
  directory: string;
  /** JSON values that have to be the same whenever the run is resumed, such as a dataset's fingerprint. */
  settings: Values;
  /** Values for settings that are left out, such as today's date. A resumed run keeps those that it began with. */
  defaults?: Values | undefined;
}

/** The record of a run on disk, held by this process alone until it is closed. Writes happen in the order of the calls. */
export interface RunDirectory<State extends object = Values> extends AsyncDisposable {
  /** The settings with their defaults. */
  readonly settings: Readonly<Values>;
  /** Where to resume, as last committed. */
  readonly checkpoint: Readonly<{ step: number; path: string }> | undefined;
  /** The JSON values given to `update` and `commit` so far. */
  readonly state: Readonly<Partial<State>>;
  /** Adds a line to `metrics.jsonl`. When the run is opened again, its first `log` or `commit` removes the lines after the last commit. */
  log(metrics: object): Promise<void>;
  /** Changes fields of `state`. */
  update(state: Partial<State>): Promise<void>;
  /** Records that `path` holds the weights after `step`, and changes fields of `state`, as one write. */
  commit(checkpoint: { step: number; path: string }, state?: Partial<State>): Promise<void>;
  /**
   * Goes back to the last commit, as closing and opening would: the next `log` or `commit` removes the lines after it.
   * @internal
   */
  rewind(): Promise<void>;
  /** Waits for the writes, and frees the directory. */
  close(): Promise<void>;
}

const OBJECT: Schema = { type: ["object"] };
const PARAMS = fields({ directory: TEXT, settings: OBJECT, defaults: OBJECT }, ["directory", "settings"]);

const asJson = <T>(value: T): T => JSON.parse(JSON.stringify(value));

/**
 * Opens a new run or one to resume. It refuses a directory that is in use, or whose run has other settings, unless that
 * run has neither a checkpoint nor metrics: then it is replaced.
 */
export async function openRunDirectory<State extends object = Values>(
  params: RunDirectoryParams,
): Promise<RunDirectory<State>> {
  assertValid(PARAMS, params, "");
  const directory = resolve(params.directory);
  const [recordFile, metricsFile] = [join(directory, "run.json"), join(directory, "metrics.jsonl")];
  const explain = (error: unknown): never => {
    if (error instanceof TinkerError) throw error;
    const message = `The run in ${directory} cannot be read or written: ${messageOf(error)}. Mend that, or choose another directory.`;
    throw new TinkerError(message, { code: "file", cause: error });
  };
  const lock: Lock = await mkdir(directory, { recursive: true })
    .then(() => lockDirectory(directory))
    .catch(explain);
  let { record, written } = await restore(params, recordFile, metricsFile).catch(async (error: unknown) => {
    await lock.release();
    return explain(error);
  });
  let writes: Promise<unknown> = Promise.resolve();
  let lines = record.metricsLines;
  // The cut waits for the first write, so that a resume whose checkpoint does not load loses nothing.
  let needsCut = true;

  function inTurn(write: () => Promise<void>): Promise<void> {
    const done = writes.then(lock.renew).then(write).catch(explain);
    writes = done.catch(() => {});
    return done;
  }

  async function store(next: RunRecord): Promise<void> {
    await replaceFile(recordFile, `${JSON.stringify(next, null, 2)}\n`);
    [record, written] = [next, true];
  }

  async function cutMetrics(): Promise<void> {
    const all = ((await readIfThere(metricsFile)) ?? "").split(/[\r\n]+/).filter((line) => line.trim());
    const kept = all.slice(0, lines);
    // If lines have been deleted, new ones must not pass for them.
    if (kept.length < record.metricsLines) await store({ ...record, metricsLines: kept.length });
    await replaceFile(metricsFile, kept.map((line) => `${line}\n`).join(""));
    [lines, needsCut] = [kept.length, false];
  }

  const merged = (state: object): Values => asJson({ ...record.state, ...state });
  const close = (): Promise<void> => writes.then(lock.release).catch(explain);
  return {
    settings: record.settings,
    get checkpoint() {
      return record.checkpoint;
    },
    get state() {
      return record.state as Partial<State>;
    },
    async log(metrics) {
      assertValid(OBJECT, metrics, "metrics");
      const line = `${JSON.stringify(metrics)}\n`;
      await inTurn(async () => {
        if (!written) await store(record);
        if (needsCut) await cutMetrics();
        await writeThrough(metricsFile, "a", line);
        lines++;
      });
    },
    update: (state) => inTurn(() => store({ ...record, state: merged(state) })),
    async commit(checkpoint, state = {}) {
      assertValid(CHECKPOINT, checkpoint, "checkpoint");
      const { step, path } = checkpoint;
      await inTurn(async () => {
        if (needsCut) await cutMetrics();
        await store({ ...record, state: merged(state), checkpoint: { step, path }, metricsLines: lines });
      });
    },
    rewind: () =>
      inTurn(async () => {
        [lines, needsCut] = [record.metricsLines, true];
      }),
    close,
    [Symbol.asyncDispose]: close,
  };
}

/** A new run is not written yet, so that a start that fails does not tie the directory to its settings. */
async function restore(
  { directory, settings: given, defaults = {} }: RunDirectoryParams,
  recordFile: string,
  metricsFile: string,
): Promise<{ record: RunRecord; written: boolean }> {
  const record = await readRecord(recordFile);
  const metrics = (await readIfThere(metricsFile)) ?? "";
  const settingsAfter = (earlier: Values): Values => {
    const filled = Object.entries(defaults).map(([key, value]) => [key, given[key] ?? earlier[key] ?? value]);
    return asJson({ ...given, ...Object.fromEntries(filled) });
  };
  const changes = record ? differences(record.settings, settingsAfter(record.settings)) : [];
  // A run that failed at its first step has nothing to lose, and the remedy is often another setting.
  if (!record || (changes.length > 0 && !record.checkpoint && !metrics)) {
    if (metrics) throw misconfigured(`${directory} has a metrics.jsonl and no run.json. Choose another directory.`);
    const settings = settingsAfter({});
    return { record: { version: VERSION, settings, state: {}, metricsLines: 0 }, written: false };
  }
  if (changes.length > 0) {
    throw misconfigured(
      `The run in ${directory} cannot be resumed, because ${changes.join("; ")}. Change that back, or choose another directory.`,
    );
  }
  return { record, written: true };
}
