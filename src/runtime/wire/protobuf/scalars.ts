import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { invalid } from "../../errors.js";

// Numbers, text and flags are carried over by name, so such a field added to `tinker.proto` needs no code here.

const isPlain = ({ fieldKind, scalar }: DescField): boolean => fieldKind === "scalar" && scalar !== ScalarType.BYTES;

const WIDE = [ScalarType.INT64, ScalarType.UINT64, ScalarType.SINT64, ScalarType.FIXED64, ScalarType.SFIXED64];

/** The plain fields of a message, under their wire names. */
export function readScalars({ fields }: DescMessage, message: object): Record<string, unknown> {
  const scalars: Record<string, unknown> = {};
  for (const field of fields.filter(isPlain)) {
    const value: unknown = Reflect.get(message, field.localName);
    if (value !== undefined) scalars[field.name] = typeof value === "bigint" ? Number(value) : value;
  }
  return scalars;
}

/** The reverse. A value that the message has no field for is refused, because it would be lost without a sign. */
export function writeScalars({ fields, name }: DescMessage, values: object): Record<string, unknown> {
  const init: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(values)) {
    if (value === undefined || value === null) continue;
    const field = fields.find((candidate) => candidate.name === key && isPlain(candidate));
    if (!field) throw invalid(`${key} has no field in the protobuf message ${name}. Use the option encoding: "json".`);
    init[field.localName] = WIDE.some((type) => type === field.scalar) ? BigInt(value) : value;
  }
  return init;
}
