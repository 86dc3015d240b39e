import { type Field, type Messages, messages } from "../../../generated/messages.js";
import { isMessage, LENGTH_DELIMITED, wireTypeOf } from "./fields.js";
import { Reader } from "./scalars.js";

const NOTHING = new Uint8Array();

/** Unknown fields are skipped. Fields of bytes are views of the input, so a length that is only claimed costs nothing. */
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
