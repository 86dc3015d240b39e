import { type Field, type Messages, messages } from "../../../generated/messages.js";

export const LENGTH_DELIMITED = 2;

/** The others are varints. */
const WIRE_TYPES = new Map<string, number>([
  ["double", 1],
  ...["string", "bytes", ...Object.keys(messages)].map((type) => [type, LENGTH_DELIMITED] as const),
  ["float", 5],
]);

export const wireTypeOf = (type: Field["type"]): number => WIRE_TYPES.get(type) ?? 0;

export const isMessage = (type: Field["type"]): type is keyof Messages => type in messages;
