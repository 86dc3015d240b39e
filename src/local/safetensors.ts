import { isRecord } from "../runtime/core/validation.js";
import { sizeOf } from "../runtime/wire/tensor.js";
import type { Adapter } from "./model/index.js";

type Tensors = Adapter["tensors"];

/** The format is the length of a JSON header in eight bytes, the header, and then the tensors' bytes end to end. */
export function writeSafetensors(tensors: Tensors): Uint8Array {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, { shape, data }]) => {
    end += data.byteLength;
    return [
      name,
      { dtype: data instanceof Float32Array ? "F32" : "F64", shape, data_offsets: [end - data.byteLength, end] },
    ];
  });
  const json = JSON.stringify(Object.fromEntries(entries));
  // Padded, so that a reader that maps the file finds its numbers aligned.
  const header = Buffer.from(json + " ".repeat(-Buffer.byteLength(json) & 7));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(header.length));
  const bytes = Object.values(tensors).map(({ data }) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  return Buffer.concat([length, header, ...bytes]);
}

export function readSafetensors(bytes: Uint8Array): Tensors {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const start = file.length < 8 ? Infinity : 8 + Number(file.readBigUInt64LE());
  if (start > file.length) throw new Error("it is cut short, or not a safetensors file");
  const { __metadata__, ...header }: Record<string, unknown> = JSON.parse(file.toString("utf8", 8, start));
  const tensors = Object.entries(header).map(([name, entry]) => {
    const { dtype, shape, data_offsets: offsets } = isRecord(entry) ? entry : ({} as Record<string, unknown>);
    const Values = dtype === "F64" ? Float64Array : dtype === "F32" ? Float32Array : undefined;
    if (!Values || !Array.isArray(shape) || !Array.isArray(offsets))
      throw new Error(`${name} is not an F32 or F64 tensor`);
    const { buffer } = new Uint8Array(file.subarray(start).subarray(offsets[0], offsets[1]));
    if (buffer.byteLength !== sizeOf(shape) * Values.BYTES_PER_ELEMENT) throw new Error(`${name} is cut short`);
    return [name, { shape, data: new Values(buffer) }];
  });
  return Object.fromEntries(tensors);
}
