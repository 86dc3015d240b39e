import { type Field, type Messages, messages } from "../../../generated/messages.js";

export const LENGTH_DELIMITED = 2;

/** The others are varints. */
const WIRE_TYPES = new Map<string, number>([
  ...["double", "fixed64", "sfixed64"].map((type) => [type, 1] as const),
  ...["string", "bytes", ...Object.keys(messages)].map((type) => [type, LENGTH_DELIMITED] as const),
  ...["float", "fixed32", "sfixed32"].map((type) => [type, 5] as const),
]);

export const wireTypeOf = (type: Field["type"]): number => WIRE_TYPES.get(type) ?? 0;

export const isMessage = (type: Field["type"]): type is keyof Messages => type in messages;
