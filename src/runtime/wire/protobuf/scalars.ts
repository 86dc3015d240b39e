import type { Scalar } from "../../../generated/messages.js";
import { invalid } from "../../core/errors.js";

// protobuf-es has these too, but loading it adds an eighth to the time until a script's first result. Tests compare the two.

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Reads the values of one message. It never allocates what a length only claims. */
export class Reader {
  #at = 0;

  constructor(private readonly bytes: Uint8Array) {}

  get done(): boolean {
    return this.#at >= this.bytes.length;
  }

  read(type: Scalar): unknown {
    if (type === "bytes") return this.delimited();
    if (type === "string") return utf8.decode(this.delimited());
    if (type === "double") return Buffer.from(this.#take(8)).readDoubleLE();
    if (type === "float") return Buffer.from(this.#take(4)).readFloatLE();
    const value = this.varint(type);
    return type === "bool" ? value !== 0 : value;
  }

  varint(type: Scalar = "uint64"): number {
    const start = this.#at;
    let value = 0;
    for (let shift = 0, byte = 128; byte > 127; shift += 7) {
      if (this.done || shift > 63) throw new Error(this.done ? "premature EOF" : "a number is too long");
      byte = this.bytes[this.#at++] as number;
      value |= (byte & 127) << shift;
    }
    if (this.#at - start <= 4) return value;
    const wide = this.bytes.subarray(start, this.#at).reduceRight((sum, byte) => sum * 128n + BigInt(byte & 127), 0n);
    return Number(narrow(type, wide));
  }

  delimited(): Uint8Array {
    return this.#take(this.varint());
  }

  skip(wireType: number): void {
    if (wireType === 0) this.varint();
    else if (wireType === 2) this.delimited();
    else if (wireType === 1 || wireType === 5) this.#take(wireType === 1 ? 8 : 4);
    else throw new Error(`the wire type ${wireType} is not in use`);
  }

  #take(length: number): Uint8Array {
    if (length > this.bytes.length - this.#at) throw new Error("premature EOF");
    this.#at += length;
    return this.bytes.subarray(this.#at - length, this.#at);
  }
}

function narrow(type: Scalar, value: bigint): bigint {
  const bits = type.endsWith("32") ? 32 : 64;
  return type.startsWith("int") ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
}

/** The bytes of a number or a flag. */
export function writeNumber(type: Scalar, value: number): Uint8Array {
  if (type === "double") return new Uint8Array(Float64Array.of(value).buffer);
  if (type === "float") return new Uint8Array(Float32Array.of(value).buffer);
  if (!Number.isInteger(value) || narrow(type, BigInt(value)) !== BigInt(value))
    throw invalid(`${value} does not fit a protobuf ${type}.`);
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Uint8Array.of(...bytes, Number(rest));
}
