import { createHash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { invalid, messageOf, TinkerError } from "../../runtime/core/errors.js";
import { FLAG, FUNCTION, optionsSchema, signalOf } from "../../runtime/core/validation.js";
import { type Entry, locate, MAX_ROW_LENGTH, printable, TOO_LONG } from "./entry.js";
import { readFile } from "./file.js";
import { toRow } from "./rows.js";
import { Spool } from "./spool.js";
import type { Dataset, DatasetRow, DatasetSource, LoadDatasetOptions } from "./types.js";

/** Rows between two turns of the event loop, without which neither Ctrl-C nor a time-out would be noticed. */
const ROWS_PER_TURN = 256;

/**
 * Reads and checks every row of a JSON Lines, JSON, CSV or TSV file, or of an iterable. A bad row is a `validation`
 * error that names its file, line and cause, and a file that cannot be read is a `file` error.
 *
 * @example
 * await using dataset = await loadDataset("data.jsonl");
 * for await (const { messages } of dataset) console.log(messages.length);
 */
export async function loadDataset(source: DatasetSource, options: LoadDatasetOptions = {}): Promise<Dataset> {
  signalOf(options, optionsSchema({ skipBadRows: FLAG, onSkip: FUNCTION, check: FUNCTION }));
  const { skipBadRows, onSkip, check, signal } = options;
  const file = toPath(source);
  const name = printable(file ?? "The dataset");
  const [spool, hash, ignored] = [new Spool(), createHash("sha256"), new Set<string>()];
  const [lines, items]: [number[], number[]] = [[], []];
  let skipped = 0;
  let firstFault = "";

  const encode = (entry: Entry): Buffer => {
    if ("problem" in entry) throw invalid(entry.problem);
    const row = toRow(entry.value, (field) => ignored.size < 50 && ignored.add(printable(field)));
    const text = JSON.stringify(row);
    if (text.length > MAX_ROW_LENGTH) throw invalid(TOO_LONG);
    check?.(row);
    return Buffer.from(text);
  };

  try {
    for await (const entry of file === undefined ? enumerate(source) : readFile(file, signal)) {
      if ((spool.length + skipped + 1) % ROWS_PER_TURN === 0) await setImmediate();
      signal?.throwIfAborted();
      let record: Buffer;
      try {
        record = encode(entry);
      } catch (cause) {
        const [location, reason] = [locate(name, entry), printable(messageOf(cause))];
        if (!skipBadRows) throw new TinkerError(`${location}: ${reason}`, { code: "validation", cause });
        if (skipped++ === 0) firstFault = `${location}: ${reason}`;
        onSkip?.({ location, reason });
        continue;
      }
      spool.push(record);
      hash.update(record);
      lines.push(entry.line);
      items.push(entry.item);
    }
    if (spool.length === 0) {
      throw invalid(skipped ? `${name} has only bad rows. The first is ${firstFault}` : `${name} has no rows.`);
    }
  } catch (error) {
    spool.close();
    throw error;
  }
  const facts = { skipped, ignoredFields: [...ignored], fingerprint: hash.digest("hex") };
  return { ...facts, ...access(spool, (i) => locate(name, { line: lines[i] ?? 0, item: items[i] ?? 0 })) };
}

function access(
  spool: Spool,
  place: (index: number) => string,
): Omit<Dataset, "skipped" | "ignoredFields" | "fingerprint"> {
  const { length } = spool;
  let closed = false;
  const checked = (index: number): number => {
    if (Number.isInteger(index) && index >= 0 && index < length) return index;
    throw invalid(`There is no row at index ${index}: the dataset has the indices 0 to ${length - 1}.`);
  };
  const get = (index: number): DatasetRow => {
    if (closed) throw new TinkerError("The dataset is closed. Load it again.", { code: "closed" });
    return JSON.parse(spool.get(checked(index)));
  };
  const close = async (): Promise<void> => {
    closed = true;
    spool.close();
  };
  return {
    length,
    read: async (indices) => Array.from(indices, get),
    locate: (index) => place(checked(index)),
    close,
    [Symbol.asyncDispose]: close,
    async *[Symbol.asyncIterator]() {
      for (let index = 0; index < length; index++) {
        if ((index + 1) % ROWS_PER_TURN === 0) await setImmediate();
        yield get(index);
      }
    },
  };
}

function toPath(source: DatasetSource): string | undefined {
  if (typeof source !== "string" && !(source instanceof URL)) return undefined;
  if (source === "") throw invalid("The dataset's path is empty.");
  if (typeof source === "string" && !/^[a-z]{2,}:\/\//i.test(source)) return source;
  try {
    return fileURLToPath(source);
  } catch {
    throw invalid("A dataset's URL must name a file on this machine. Download the file first.");
  }
}

async function* enumerate(source: DatasetSource): AsyncGenerator<Entry> {
  if (!(Symbol.iterator in Object(source) || Symbol.asyncIterator in Object(source)) || ArrayBuffer.isView(source)) {
    const hint = source instanceof Promise ? " Is an await missing?" : "";
    throw invalid(`A dataset is a path, a file URL or an iterable of rows.${hint}`);
  }
  let item = 0;
  for await (const value of source as AsyncIterable<unknown>) yield { line: 0, item: ++item, value };
}
