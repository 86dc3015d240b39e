import { BinaryReader } from "@bufbuild/protobuf/wire";
import { type Field, type Messages, messages } from "../../../generated/messages.js";
import { isMessage, LENGTH_DELIMITED, wireTypeOf } from "./fields.js";

const NOTHING = new Uint8Array();

/** Unknown fields are skipped. Fields of bytes are views of the input, so a length that is only claimed costs nothing. */
export const decode = <Name extends keyof Messages>(name: Name, bytes: Uint8Array): Messages[Name] =>
  readMessage(messages[name], bytes) as Messages[Name];

function readMessage(fields: readonly Field[], bytes: Uint8Array): Record<string, unknown> {
  const message: Record<string, unknown> = {};
  for (const { name, type, form } of fields) {
    if (form !== "optional") message[name] = form === "list" ? [] : form === "map" ? {} : zeroOf(type);
  }
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) {
    const [no, wireType] = reader.tag();
    const field = fields.find((candidate) => candidate.no === no);
    if (field) readField(reader, field, wireType, message);
    else reader.skip(wireType, no);
  }
  return message;
}

function readField(reader: BinaryReader, field: Field, wireType: number, message: Record<string, unknown>): void {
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
    const { key, value } = readMessage(entry, reader.bytes());
    // An assignment would take the key __proto__ for the prototype.
    Object.defineProperty(message[name], `${key}`, { value, enumerable: true, writable: true, configurable: true });
  } else if (packed) {
    for (const items = new BinaryReader(reader.bytes()); items.pos < items.len; ) list.push(readValue(items, type));
  } else if (form === "list") {
    list.push(readValue(reader, type));
  } else {
    message[name] = readValue(reader, type);
  }
}

function readValue(reader: BinaryReader, type: Field["type"]): unknown {
  if (isMessage(type)) return readMessage(messages[type], reader.bytes());
  const value = reader[type]();
  return type.endsWith("64") ? Number(value) : value;
}

function zeroOf(type: Field["type"]): unknown {
  if (isMessage(type)) return readMessage(messages[type], NOTHING);
  return type === "bytes" ? NOTHING : type === "string" ? "" : type === "bool" ? false : 0;
}
