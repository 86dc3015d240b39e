import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { captureBatch } from "../../src/runtime/wire/batch.js";
import { estimateDatumBytes, mergeOutputs, splitBatch } from "../../src/runtime/wire/chunks.js";
import {
  decodeSampleResult,
  decodeTrainingResult,
  encodeTrainingRequest,
} from "../../src/runtime/wire/protobuf/messages.js";
import { thrown } from "../support/clients.js";

const NUMBER = /^(NaN|-?Infinity|-0|-?\d{16,})$/;
const text = (kind) => readFileSync(`test/fixtures/wire/${kind}.json`, "utf8");
const cases = (kind) =>
  JSON.parse(text(kind), (_, value) => (typeof value === "string" && NUMBER.test(value) ? Number(value) : value)).cases;
const bytesOf = ({ protobuf_base64 }) => Buffer.from(protobuf_base64, "base64");

describe("training requests", () => {
  const all = JSON.parse(text("forward_backward_request"), function (key, value) {
    if (key !== "data" || !this.dtype) return value ?? undefined;
    return this.dtype === "int64" && value.some((item) => typeof item === "string")
      ? BigInt64Array.from(value, BigInt)
      : value.map(Number);
  }).cases;

  test.each(all.filter(({ error }) => !error))("$name", (vector) => {
    const [bytes, expected] = [Buffer.from(encodeTrainingRequest(vector.input)), bytesOf(vector)];
    // The vectors predate field 7, which repeats the options after everything else.
    expect(bytes.subarray(0, expected.length).toString("hex")).toBe(expected.toString("hex"));
    expect(bytes[expected.length]).toBe(
      Object.keys(vector.input.loss_fn_config ?? {}).length > 0 ? 7 * 8 + 2 : undefined,
    );
  });

  test.each([
    ["error_image_asset_pointer", /chunks\[0\]\.type/],
    ["error_token_above_int32", /tokens\[0\] must be .*; got 2147483648/],
    ["error_shape_mismatch", /3 values, which do not fill its shape \[2,2\]/],
    ["error_sparse_without_columns", /needs sparse_crow_indices, sparse_col_indices/],
  ])("%s", (name, words) => {
    const { data, loss_fn } = all.find((vector) => vector.name === name).input;
    expect(thrown(() => captureBatch({ data, loss_fn })).message).toMatch(words);
  });

  test("numbers go into both option maps, and text into the newer one", () => {
    const bytes = encodeTrainingRequest({
      model_id: "m",
      seq_id: 2,
      forward_only: true,
      loss_fn: "ppo",
      loss_fn_config: { b: "x", a: 0 },
      data: [],
    });
    expect(Buffer.from(bytes).toString("hex")).toBe(
      "0a016d1002220370706f2a0c0a016111000000000000000030013a0e0a016112090900000000000000003a080a01621203120178",
    );
  });
});

describe.each([
  ["forward_backward_output", decodeTrainingResult],
  ["sample_response", decodeSampleResult],
])("%s", (kind, decode) => {
  test.each(cases(kind))("$name", (vector) => {
    // The official SDK forgets to shorten the name when there are no records.
    if (vector.name === "qualified_type_name_no_records") vector.expected.loss_fn_output_type = "TorchLossReturn";
    // At an odd offset, where no typed array could be laid over the bytes.
    const bytes = Buffer.concat([Buffer.of(0), bytesOf(vector)]).subarray(1);
    // It also fails on a stop reason that it does not know.
    if (/stop_reason/.test(vector.name) && vector.error)
      expect(decode(bytes).sequences[0].stop_reason).toBe("unknown_7");
    else if (vector.error) expect(() => decode(bytes)).toThrow(/dtype 0|offsets for 3 datums|premature EOF/);
    else expect(decode(bytes)).toStrictEqual(vector.expected);
  });
});

// Asset pointers have no public form, so that one case has no counterpart.
test.each(cases("chunking").filter(({ name }) => name !== "image_audio_pointer_sizes"))(
  "chunking: $name",
  ({ input, expected }) => {
    expect(input.data.map(({ datum }) => estimateDatumBytes(datum))).toEqual(expected.datum_bytes);
    const chunks = splitBatch(
      input.data.flatMap(({ repeat, datum }) => Array(repeat).fill(datum)),
      input.max_chunk_len,
      input.max_chunk_bytes,
    );
    expect(
      chunks.map(({ data, bytes }, i) => ({ seq_id: i + 1, num_datums: data.length, estimated_bytes: bytes })),
    ).toEqual(expected.chunks);
  },
);

test("chunking: images and audio count as their raw bytes", () => {
  const { input, expected } = cases("chunking").find(({ name }) => name === "image_audio_pointer_sizes");
  expect(input.data.slice(0, 2).map(({ datum }) => estimateDatumBytes(datum))).toEqual(
    expected.datum_bytes.slice(0, 2),
  );
});

describe("merging", () => {
  const all = cases("metric_reduction");
  const merge = (results) =>
    mergeOutputs(
      results.map(({ num_datums, metrics }) => ({
        loss_fn_output_type: "t",
        loss_fn_outputs: Array(num_datums).fill({}),
        metrics,
      })),
    );
  const isSingle = ({ input }) => input.results.length === 1;

  test.each(all.filter((vector) => !isSingle(vector) && !vector.name.startsWith("hash")))(
    "$name",
    ({ input, expected }) => {
      const { loss_fn_outputs, metrics } = merge(input.results);
      expect({ num_datums: loss_fn_outputs.length, metrics }).toEqual(expected);
    },
  );

  // The official SDK reduces these too, and crashes on some.
  test.each(all.filter(isSingle))("$name keeps its metrics untouched", ({ input }) => {
    expect(merge(input.results).metrics).toEqual(input.results[0].metrics);
  });

  test("an unordered hash depends on the values and not on their order", () => {
    const hash = (...values) =>
      merge(values.map((value) => ({ num_datums: 1, metrics: { "h:hash_unordered": value } }))).metrics[
        "h:hash_unordered"
      ];
    expect(hash(123, 45)).toBe(hash(45, 123));
    expect(hash(123, 45)).not.toBe(hash(123, 46));
  });

  test("no key makes it fail", () => {
    const result = { num_datums: 0, metrics: { loss: 1, "a:b:sum": 1, "a:constructor": 1, "a:mean": 3 } };
    expect(merge([result, result]).metrics).toEqual({ "a:b:sum": 2, "a:mean": 3 });
  });
});
