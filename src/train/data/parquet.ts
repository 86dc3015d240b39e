import { isUtf8 } from "node:buffer";
import type { FileHandle } from "node:fs/promises";
import { type AsyncBuffer, parquetMetadataAsync, parquetReadObjects } from "hyparquet";
import { isError, messageOf, TinkerError } from "../../runtime/core/errors.js";
import { type Entry, isBomb, MAX_EXPANSION, unreadable } from "./entry.js";
import { COMPRESSORS, checkPages } from "./parquet-pages.js";

const MAX_FOOTER_BYTES = 64 * 2 ** 20;
/** A row group is decoded in one piece, so this bounds memory. */
const MAX_GROUP_BYTES = 2 ** 30;
/** About what a decoded value takes beside its text. */
const VALUE_BYTES = 16;
/** A dictionary stores a repeated text, such as a system prompt, only once. So rows may grow more than pages do. */
const DICTIONARY_ALLOWANCE = 4;

const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const parsers = { stringFromBytes: (bytes: Uint8Array): string => bytes && decoder.decode(bytes) };

/** The rows of a Parquet file, one row group at a time. */
export async function* readParquet(
  file: string,
  handle: FileHandle,
  size: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<Entry> {
  const tooLarge = (problem: string): TinkerError =>
    unreadable(file, 0, problem, "If you trust the file, write it with smaller row groups or as JSON Lines.");
  const bomb = (): TinkerError =>
    tooLarge(`The Parquet data unpacks to over ${MAX_EXPANSION} times its size, like a decompression bomb.`);
  const buffer = bufferOf(handle, size);
  let [item, rowBytes] = [0, 0];
  try {
    const end = Buffer.from(await buffer.slice(Math.max(0, size - 8)));
    if (end.toString("latin1", 4) !== "PAR1") throw new Error("its footer is missing");
    if (end.readUInt32LE() > MAX_FOOTER_BYTES) throw new Error("its footer has an impossible length");
    const metadata = await parquetMetadataAsync(buffer);
    const declaredRows = metadata.row_groups.reduce((sum, group) => sum + Number(group.num_rows), 0);
    if (isBomb(size, declaredRows * VALUE_BYTES)) throw bomb();
    for (const group of metadata.row_groups) {
      const rowCount = Number(group.num_rows);
      let groupBytes = 0;
      const reserve = (bytes: number, values: number): void => {
        signal?.throwIfAborted();
        groupBytes += bytes + values * VALUE_BYTES;
        if (isBomb(size, groupBytes)) throw bomb();
        if (groupBytes > MAX_GROUP_BYTES) throw tooLarge("A row group of the Parquet file unpacks to over 1 GB.");
      };
      reserve(0, rowCount);
      for (const { meta_data: column } of rowCount > 0 ? group.columns : []) {
        if (column && !["UNCOMPRESSED", "SNAPPY", ...Object.keys(COMPRESSORS)].includes(column.codec)) {
          const problem = `The Parquet file is compressed with ${column.codec}, which is not supported.`;
          throw unreadable(file, 0, problem, "Write it with snappy, zstd or gzip.");
        }
        await checkPages(buffer, metadata, column, reserve);
      }
      const range = { rowStart: item, rowEnd: item + rowCount };
      const options = { file: buffer, metadata, compressors: COMPRESSORS, parsers, utf8: false, ...range };
      for (const row of rowCount > 0 ? await parquetReadObjects(options) : []) {
        const value = toPlain(row, (bytes) => {
          rowBytes += bytes + VALUE_BYTES;
          if (isBomb(size, rowBytes / DICTIONARY_ALLOWANCE)) throw bomb();
        });
        yield { line: 0, item: ++item, value };
      }
      if (item !== range.rowEnd) throw new Error("a row group has fewer rows than it declares");
    }
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof TinkerError || (isError(error) && "syscall" in error)) throw error;
    const problem = `The Parquet file is damaged, cut short or uses an unsupported feature (${messageOf(error)}).`;
    throw unreadable(file, 0, problem, "Copy or download it again, or export it as JSON Lines.");
  }
}

function bufferOf(handle: FileHandle, size: number): AsyncBuffer {
  return {
    byteLength: size,
    async slice(start, end = size) {
      if (!(start >= 0 && start <= end && end <= size)) throw new Error("it points outside itself");
      if (end - start > MAX_GROUP_BYTES) throw new Error("a column is over 1 GB");
      const bytes = new Uint8Array(end - start);
      const { bytesRead } = await handle.read(bytes, 0, bytes.length, start);
      if (bytesRead < bytes.length) throw new Error("it ends early");
      return bytes.buffer;
    },
  };
}

/** A value as the same row in JSON would have it. Bytes stay bytes unless they are text, which old writers leave unmarked. */
function toPlain(value: unknown, count: (bytes: number) => void): unknown {
  count(typeof value === "string" || value instanceof Uint8Array ? value.length : 0);
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value !== "object" || value === null) return value ?? null;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) return isUtf8(value) ? decoder.decode(value) : value;
  if (Symbol.iterator in value) return Array.from(value as Iterable<unknown>, (item) => toPlain(item, count));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, toPlain(member, count)]));
}
