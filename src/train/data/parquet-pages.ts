// hyparquet allocates whatever a page claims to hold, so one damaged byte can exhaust memory. Pages are checked first.
import { brotliDecompressSync, crc32, gunzipSync } from "node:zlib";
import { decompress } from "fzstd";
import type { AsyncBuffer, ColumnMetaData, Compressors, FileMetaData } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { decompressPage } from "hyparquet/src/datapage.js";
import { getMaxDefinitionLevel, getMaxRepetitionLevel, getSchemaPath } from "hyparquet/src/schema.js";
import { readVarInt } from "hyparquet/src/thrift.js";

type PageHeader = ReturnType<typeof parquetHeader>;

/** None writes more than the length that the page declares. Snappy is built into hyparquet. */
export const COMPRESSORS: Compressors = {
  GZIP: (input, length) => gunzipSync(input, { maxOutputLength: length || 1 }),
  BROTLI: (input, length) => brotliDecompressSync(input, { maxOutputLength: length || 1 }),
  ZSTD: (input, length) => decompress(input, new Uint8Array(length)),
};

/** Checks the pages of one column in a row group. `reserve` is called with each page's size before it is unpacked. */
export async function checkPages(
  file: AsyncBuffer,
  { schema }: FileMetaData,
  column: ColumnMetaData | undefined,
  reserve: (bytes: number, values: number) => void,
): Promise<void> {
  if (!column) throw new Error("a column has no description");
  const start = Number(column.dictionary_page_offset || column.data_page_offset);
  const chunk = await file.slice(start, start + Number(column.total_compressed_size));
  const path = getSchemaPath(schema, column.path_in_schema);
  const levels = [getMaxRepetitionLevel(path), getMaxDefinitionLevel(path)];
  const reader = { view: new DataView(chunk), offset: 0 };
  let total = 0;
  while (reader.offset < chunk.byteLength - 1) {
    const header = parquetHeader(reader);
    const data = header.data_page_header ?? header.data_page_header_v2;
    const values = (data ?? header.dictionary_page_header)?.num_values ?? 0;
    const sizes = [header.compressed_page_size, header.uncompressed_page_size, values];
    if (!sizes.every((size) => Number.isInteger(size) && size >= 0)) throw new Error("a page has an impossible size");
    reserve(header.uncompressed_page_size, values);
    const bytes = new Uint8Array(chunk, reader.offset, header.compressed_page_size);
    reader.offset += bytes.length;
    if (header.crc !== undefined && crc32(bytes) !== header.crc >>> 0) throw new Error("a page fails its checksum");
    if (!data) continue;
    total += values;
    checkDataPage(bytes, header, column, levels);
  }
  if (total !== Number(column.num_values)) throw new Error("a column has another number of values than it declares");
}

/** A page holds repetition levels, definition levels and values. Any of the three may be run-length encoded. */
function checkDataPage(bytes: Uint8Array, header: PageHeader, column: ColumnMetaData, maxLevels: number[]): void {
  const v2 = header.data_page_header_v2;
  const { num_values: count = 0, encoding = "" } = v2 ?? header.data_page_header ?? {};
  if (v2 && !(v2.num_nulls >= 0 && v2.num_nulls <= count)) throw new Error("a page has an impossible size");
  const v2Lengths = v2 && [v2.repetition_levels_byte_length, v2.definition_levels_byte_length];
  const unpack = (input: Uint8Array, skipped: number): Uint8Array =>
    decompressPage(input, header.uncompressed_page_size - skipped, column.codec, COMPRESSORS);
  let rest = v2 ? bytes : unpack(bytes, 0);
  for (const [i, maxLevel] of maxLevels.entries()) {
    const start = v2 || maxLevel === 0 ? 0 : 4;
    const length = v2Lengths?.[i] ?? (start && viewOf(rest).getUint32(0, true));
    if (maxLevel > 0) checkRuns(rest.subarray(start, start + length), 32 - Math.clz32(maxLevel), count);
    rest = rest.subarray(start + length);
  }
  if (!/^RLE|_DICTIONARY$/.test(encoding) || rest.length === 0) return;
  if (v2 && v2.is_compressed !== false) rest = unpack(rest, bytes.length - rest.length);
  if (column.type === "BOOLEAN") checkRuns(rest.subarray(4), 1, count);
  else checkRuns(rest.subarray(1), rest[0] ?? 0, count);
}

function checkRuns(bytes: Uint8Array, bitWidth: number, count: number): void {
  const reader = { view: viewOf(bytes), offset: 0 };
  for (let seen = 0; seen < count && reader.offset < bytes.length; ) {
    const header = readVarInt(reader);
    const [length, isPacked] = [header >>> 1, header & 1];
    const values = isPacked ? 8 * length : length;
    // Writers pad the last run, some of them to a block of several hundred values.
    if (bitWidth > 32 || values > count + 1024) throw new Error("a page has more values than it declares");
    seen += values;
    reader.offset += isPacked ? length * bitWidth : Math.ceil(bitWidth / 8);
  }
}

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
