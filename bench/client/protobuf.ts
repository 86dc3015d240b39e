// A message is a list of byte runs, so that its payload is copied only once, by `join`.

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)];
}

export const numberField = (field: number, value: number): Uint8Array[] => [
  Uint8Array.of(field << 3, ...varint(value)),
];

export const bytesField = (field: number, parts: Uint8Array[]): Uint8Array[] => [
  Uint8Array.of((field << 3) | 2, ...varint(parts.reduce((sum, part) => sum + part.length, 0))),
  ...parts,
];

export const join = (parts: Uint8Array[]): Buffer => Buffer.concat(parts);
