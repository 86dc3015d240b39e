import { readFileSync } from "node:fs";
import { fromBinary, fromJson, toBinary, toJson } from "@bufbuild/protobuf";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import fc from "fast-check";
import { expect, test } from "vitest";
import { compileProtobuf } from "../../scripts/codegen/protobuf.js";
import { messages } from "../../src/generated/messages.js";
import { decode, encode, Reader, writeNumber } from "../../src/runtime/wire/protobuf/codec.js";
import { thrown } from "../support/clients.js";
import { runs } from "../support/effort.js";

const SCALARS = {
  string: fc.string({ unit: "grapheme" }),
  bool: fc.boolean(),
  bytes: fc.uint8Array({ maxLength: 200, size: "max" }),
  double: fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0),
  int32: fc.integer(),
  uint32: fc.integer({ min: 0, max: 2 ** 32 - 1 }),
  int64: fc.oneof(fc.nat(), fc.maxSafeInteger()),
};

function arbitrary({ name, oneofs }, file) {
  const of = (type) =>
    SCALARS[type] ??
    arbitrary(
      file.messages.find((other) => other.name === type),
      file,
    );
  const key = fc.stringMatching(/^[a-z]{1,3}$/);
  const FORMS = {
    list: (item) => fc.array(item, { maxLength: 2 }),
    map: (item) => fc.dictionary(key, item, { maxKeys: 1 }),
  };
  const fields = messages[name].map(({ name, type, form }) => [name, FORMS[form]?.(of(type)) ?? of(type)]);
  const isValid = (value) => oneofs.every((oneof) => oneof.fields.filter((field) => field.name in value).length < 2);
  return fc.record(Object.fromEntries(fields), { requiredKeys: [] }).filter(isValid);
}

const asJson = (value) =>
  JSON.parse(
    JSON.stringify(value, (_, item) => (item instanceof Uint8Array ? Buffer.from(item).toString("base64") : item)),
  );

test("every message is written and read as protobuf-es does it", () => {
  const file = compileProtobuf(readFileSync("tinker.proto", "utf8"));
  for (const schema of file.messages) {
    const property = fc.property(arbitrary(schema, file), (draft) => {
      const theirs = toBinary(schema, fromJson(schema, asJson(draft)));
      expect(Buffer.from(encode(schema.name, draft)).toString("hex")).toBe(Buffer.from(theirs).toString("hex"));
      expect(toJson(schema, fromJson(schema, asJson(decode(schema.name, theirs))))).toEqual(
        toJson(schema, fromBinary(schema, theirs)),
      );
    });
    fc.assert(property, { seed: 7, numRuns: runs(40) });
  }
});

test.each([
  ["float", fc.float({ noNaN: true })],
  ["double", fc.double({ noNaN: true })],
  ["int32", SCALARS.int32],
  ["uint32", SCALARS.uint32],
  ["int64", SCALARS.int64],
  ["uint64", fc.maxSafeNat()],
])("so is every %s", (type, numbers) => {
  const property = fc.property(numbers, (value) => {
    const theirs = new BinaryWriter()[type](value).finish();
    expect([writeNumber(type, value), new Reader(theirs).read(type)]).toEqual([theirs, value]);
  });
  fc.assert(property, { seed: 7 });
});

test("a number that does not fit its field is refused", () => {
  for (const seq_id of [2 ** 31, 0.5])
    expect(thrown(() => encode("ForwardBackwardRequest", { seq_id })).message).toContain("does not fit");
});

test("unknown fields are skipped, unpacked lists are read, and no key is special", () => {
  expect(decode("Tensor", Uint8Array.of(0x20, 2, 0x7a, 1, 9, 0x20, 3, 0x78, 5))).toEqual({ dtype: 0, shape: [2, 3] });
  const metrics = JSON.parse('{"__proto__":1}');
  expect(Object.entries(decode("ForwardBackwardOutput", encode("ForwardBackwardOutput", { metrics })).metrics)).toEqual(
    [["__proto__", 1]],
  );
});

test("a value without a field is refused, and so is a field of the wrong wire type", () => {
  expect(thrown(() => encode("Tensor", { scale: 2 })).message).toContain(
    "scale has no field in the protobuf message Tensor",
  );
  expect(() => decode("Tensor", Uint8Array.of(0x08, 1))).toThrow("dense has the wrong wire type");
});
