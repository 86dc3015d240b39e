import { type Field, type Messages, messages, type Scalar } from "../../../generated/messages.js";
import { invalid } from "../../core/errors.js";
import { isMessage, LENGTH_DELIMITED, wireTypeOf } from "./fields.js";
import { writeNumber } from "./scalars.js";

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

/** Notes the parts of a message and joins them once, so that a tensor is copied once however deep it lies. */
class Writer {
  /** A number stands for its varint. */
  readonly #parts: (number | Uint8Array)[] = [];
  #size = 0;

  message(name: keyof Messages, values: Record<string, unknown>): void {
    const fields = messages[name];
    for (const key in values) {
      if (values[key] === undefined || values[key] === null || fields.some((field) => field.name === key)) continue;
      // It would be lost without a sign.
      throw invalid(`${key} has no field in the protobuf message ${name}. Use the option encoding: "json".`);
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
        this.#nested(no, () => {
          this.#value(1, "string", key);
          this.#value(2, type, item);
        });
      }
    } else if (form === "list") {
      const items = value as unknown[];
      if (wireTypeOf(type) === LENGTH_DELIMITED) for (const item of items) this.#value(no, type, item);
      else if (items.length > 0) this.#nested(no, () => items.map((item) => this.#number(type as Scalar, item)));
    } else if (form === "optional" || (value instanceof Uint8Array ? value.length > 0 : value)) {
      this.#value(no, type, value);
    }
  }

  #value(no: number, type: Field["type"], value: unknown): void {
    if (isMessage(type)) {
      this.#nested(no, () => this.message(type, value as Record<string, unknown>));
    } else if (type === "bytes" || type === "string") {
      this.#nested(no, () => this.#add(type === "bytes" ? (value as Uint8Array) : Buffer.from(value as string)));
    } else {
      this.#add(no * 8 + wireTypeOf(type));
      this.#number(type, value);
    }
  }

  #number(type: Scalar, value: unknown): void {
    const number = Number(value);
    const small = wireTypeOf(type) === 0 && number === (number & 0x7fffffff);
    this.#add(small ? number : writeNumber(type, number));
  }

  /** Its length goes in front, and is known only afterwards. */
  #nested(no: number, write: () => unknown): void {
    this.#add(no * 8 + LENGTH_DELIMITED);
    const slot = this.#parts.push(0) - 1;
    const before = this.#size;
    write();
    this.#parts[slot] = this.#size - before;
    this.#size += varintSize(this.#size - before);
  }

  #add(part: number | Uint8Array): void {
    this.#parts.push(part);
    this.#size += typeof part === "number" ? varintSize(part) : part.length;
  }
}

const varintSize = (value: number): number => Math.ceil((32 - Math.clz32(value | 1)) / 7);
