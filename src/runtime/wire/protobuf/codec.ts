import { type Field, type Messages, messages, type Scalar } from "../../../generated/messages.js";
import { invalid } from "../../core/errors.js";

const LENGTH_DELIMITED = 2;

/** Types that are not listed are varints. */
const WIRE_TYPES = new Map<string, number>([
  ["double", 1],
  ...["string", "bytes", ...Object.keys(messages)].map((type) => [type, LENGTH_DELIMITED] as const),
  ["float", 5],
]);

const wireTypeOf = (type: Field["type"]): number => WIRE_TYPES.get(type) ?? 0;

const isMessage = (type: Field["type"]): type is keyof Messages => type in messages;

/** A message in which any field may be left out. */
export type Draft<T> = T extends Uint8Array | string | number | boolean
  ? T
  : T extends (infer Item)[]
    ? readonly Draft<Item>[]
    : { [Key in keyof T]?: Draft<T[Key]> | null | undefined };

/** Fields are carried over by name, so a number, text or flag that is added to `tinker.proto` needs no code. */
export function encode<Name extends keyof Messages>(name: Name, message: Draft<Messages[Name]>): Uint8Array {
  const writer = new Writer();
  writer.message(name, message as Record<string, unknown>);
  return writer.finish();
}

/** Collects the parts of a message and joins them at the end, so that a deeply nested tensor is copied only once. */
class Writer {
  /** A number stands for its varint. A list that began with only numbers would change its kind and deoptimize this class. */
  readonly #parts: (number | Uint8Array)[] = [NOTHING];
  #size = 0;

  message(name: keyof Messages, values: Record<string, unknown>): void {
    const fields = messages[name];
    for (const key in values) {
      if (values[key] === undefined || values[key] === null || fields.some((field) => field.name === key)) continue;
      // The field would otherwise be dropped silently.
      throw invalid(`${key} has no field in the protobuf message ${name}.`, {
        param: key,
        hint: 'Use the option encoding: "json".',
      });
    }
    for (const field of fields) {
      const value = values[field.name];
      if (value !== undefined && value !== null) this.#field(field, value);
    }
  }

  finish(): Uint8Array {
    const bytes = Buffer.allocUnsafe(this.#size);
    let at = 0;
    for (let part of this.#parts) {
      if (typeof part === "number") {
        for (; part > 127; part >>>= 7) bytes[at++] = (part & 127) | 128;
        bytes[at++] = part;
      } else {
        bytes.set(part, at);
        at += part.length;
      }
    }
    return bytes;
  }

  #field({ no, type, form }: Field, value: unknown): void {
    if (form === "map") {
      // In the order of their keys, so that equal requests have equal bytes.
      for (const key of Object.keys(value as object).sort()) {
        const item: unknown = Reflect.get(value as object, key);
        if (item === undefined) continue;
        const entry = this.#open(no);
        this.#value(1, "string", key);
        this.#value(2, type, item);
        this.#close(entry);
      }
    } else if (form === "list") {
      this.#list(no, type, value as unknown[]);
    } else if (form === "optional" || (value instanceof Uint8Array ? value.length > 0 : value)) {
      this.#value(no, type, value);
    }
  }

  #list(no: number, type: Field["type"], items: unknown[]): void {
    if (items.length === 0) return;
    const packed = wireTypeOf(type) === LENGTH_DELIMITED ? undefined : this.#open(no);
    for (let i = 0; i < items.length; i++) {
      if (packed === undefined) this.#value(no, type, items[i]);
      else this.#number(type as Scalar, items[i]);
    }
    if (packed !== undefined) this.#close(packed);
  }

  #value(no: number, type: Field["type"], value: unknown): void {
    const wireType = wireTypeOf(type);
    if (wireType === LENGTH_DELIMITED) {
      const slot = this.#open(no);
      if (isMessage(type)) this.message(type, value as Record<string, unknown>);
      else this.#add(type === "bytes" ? (value as Uint8Array) : Buffer.from(value as string));
      this.#close(slot);
    } else {
      this.#add(no * 8 + wireType);
      this.#number(type as Scalar, value);
    }
  }

  #number(type: Scalar, value: unknown): void {
    const number = Number(value);
    const small = wireTypeOf(type) === 0 && number === (number & 0x7fffffff);
    this.#add(small ? number : writeNumber(type, number));
  }

  /** Begins a length-delimited field. Until `#close` writes the length, its slot holds the size so far. */
  #open(no: number): number {
    this.#add(no * 8 + LENGTH_DELIMITED);
    return this.#parts.push(this.#size) - 1;
  }

  #close(slot: number): void {
    const length = this.#size - (this.#parts[slot] as number);
    this.#parts[slot] = length;
    this.#size += varintSize(length);
  }

  #add(part: number | Uint8Array): void {
    this.#parts.push(part);
    this.#size += typeof part === "number" ? varintSize(part) : part.length;
  }
}

const varintSize = (value: number): number => ((38 - Math.clz32(value | 1)) / 7) | 0;

const NOTHING = new Uint8Array();

/** Unknown fields are skipped. Byte fields are views of the input, so a false length allocates nothing. */
export const decode = <Name extends keyof Messages>(name: Name, bytes: Uint8Array): Messages[Name] =>
  readMessage(messages[name], bytes) as Messages[Name];

function readMessage(fields: readonly Field[], bytes: Uint8Array): Record<string, unknown> {
  const message: Record<string, unknown> = {};
  for (const { name, type, form } of fields) {
    if (form !== "optional") message[name] = form === "list" ? [] : form === "map" ? {} : zeroOf(type);
  }
  for (const reader = new Reader(bytes); !reader.done; ) {
    const tag = reader.varint();
    const no = Math.floor(tag / 8);
    if (no === 0) throw new Error("a field has the number 0");
    const field = fields.find((candidate) => candidate.no === no);
    if (field) readField(reader, field, tag % 8, message);
    else reader.skip(tag % 8);
  }
  return message;
}

function readField(reader: Reader, field: Field, wireType: number, message: Record<string, unknown>): void {
  const { name, type, form } = field;
  const expected = form === "map" ? LENGTH_DELIMITED : wireTypeOf(type);
  const packed = form === "list" && wireType === LENGTH_DELIMITED && expected !== wireType;
  if (wireType !== expected && !packed) throw new Error(`${name} has the wrong wire type`);
  const list = message[name] as unknown[];
  if (form === "map") {
    const entry: Field[] = [
      { name: "key", no: 1, type: "string", form: "plain" },
      { name: "value", no: 2, type, form: "plain" },
    ];
    const { key, value } = readMessage(entry, reader.delimited());
    // An assignment would take the key __proto__ for the prototype.
    Object.defineProperty(message[name], `${key}`, { value, enumerable: true, writable: true, configurable: true });
  } else if (packed) {
    for (const items = new Reader(reader.delimited()); !items.done; ) list.push(readValue(items, type));
  } else if (form === "list") {
    list.push(readValue(reader, type));
  } else {
    message[name] = readValue(reader, type);
  }
}

function readValue(reader: Reader, type: Field["type"]): unknown {
  return isMessage(type) ? readMessage(messages[type], reader.delimited()) : reader.read(type);
}

function zeroOf(type: Field["type"]): unknown {
  if (isMessage(type)) return readMessage(messages[type], NOTHING);
  return type === "bytes" ? NOTHING : type === "string" ? "" : type === "bool" ? false : 0;
}

// protobuf-es has these too, but loading it adds an eighth to the time until a script's first result. Tests compare the
// two.

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Reads the values of one message. Every length is checked against the bytes that are left. */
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
