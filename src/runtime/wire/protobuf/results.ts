import { fromBinary } from "@bufbuild/protobuf";
import type { Schemas } from "../../../generated/client.js";
import {
  type ArrayRecord,
  type BatchedTensor,
  ForwardBackwardOutputSchema,
  type SampledSequence,
  SampledSequenceSchema,
  SampleResponseSchema,
  type TopkLogprobs,
} from "../../../generated/tinker_pb.js";
import { sizeOf, type TensorData } from "../tensor.js";
import { dtypeName, unpack, unpackFloat32, unpackInt32, unpackInt64, unpackTensor } from "./arrays.js";
import { readScalars } from "./scalars.js";

/** A record may count datums and hold nothing for them, so its size does not bound the count. A chunk has about 1,000. */
const MOST_DATUMS = 100_000;
export const STOP_REASONS = ["stop", "length"] as const;
/** The logprob of an unused top-k cell, whose token is 0. */
export const PADDING = -99999;
const READ = { readUnknownFields: false };

export function decodeTrainingResult(bytes: Uint8Array): Schemas["ForwardBackwardOutput"] {
  const message = fromBinary(ForwardBackwardOutputSchema, bytes, READ);
  const { lossFnOutputType: type, lossFnOutputs: records, metrics } = message;
  if (records.reduce((sum, record) => sum + countDatums(record), 0) > MOST_DATUMS) {
    throw new Error(`it claims more than ${MOST_DATUMS} datums`);
  }
  return {
    ...readScalars(ForwardBackwardOutputSchema, message),
    loss_fn_output_type: !type && records.length === 0 ? "ArrayRecord" : type.slice(type.lastIndexOf(":") + 1),
    loss_fn_outputs: records.flatMap(unpackRecord),
    metrics: { ...metrics },
  };
}

function countDatums({ numDatums, fields }: ArrayRecord): number {
  if (numDatums < 0) throw new Error("num_datums is negative");
  return Number(numDatums) || Math.max(0, (Object.values(fields)[0]?.offsets.length ?? 0) / 8 - 1);
}

function unpackRecord(record: ArrayRecord): Record<string, TensorData>[] {
  const length = countDatums(record);
  const fields = Object.entries(record.fields).map(
    ([name, field]) => [name, unpackField(field, length, name)] as const,
  );
  return Array.from({ length }, (_, i) =>
    Object.fromEntries(fields.map(([name, tensors]) => [name, tensors[i] as TensorData])),
  );
}

function unpackField(field: BatchedTensor, count: number, name: string): TensorData[] {
  const dtype = dtypeName(field.dtype, name);
  const offsets = unpackInt64(field.offsets, `${name}.offsets`);
  if (offsets.length !== count + 1) throw new Error(`${name} has ${offsets.length} offsets for ${count} datums`);
  const trailing = field.trailingShape.map(Number);
  if (trailing.length > 8 || trailing.some((size) => size < 0)) throw new Error(`${name} has an impossible shape`);
  return offsets.slice(1).map((end, i) => {
    const start = offsets[i] ?? 0;
    if (start < 0 || end < start || end > field.data.length) throw new Error(`${name} has an offset outside its data`);
    const data = unpack(field.data.subarray(start, end), field.dtype, name);
    const rows = data.length && data.length / sizeOf(trailing);
    if (!Number.isInteger(rows))
      throw new Error(`${name} has ${data.length} values, which do not fit rows of [${trailing}]`);
    return { data, dtype, shape: [rows, ...trailing] };
  });
}

export function decodeSampleResult(bytes: Uint8Array): Schemas["SampleResponse"] {
  const message = fromBinary(SampleResponseSchema, bytes, READ);
  const { promptLogprobs, targetPromptLogprobs: targets, promptAltTokens: alternatives } = message;
  return {
    ...readScalars(SampleResponseSchema, message),
    sequences: message.sequences.map(unpackSequence),
    prompt_logprobs:
      floatsOrNull(promptLogprobs, "prompt_logprobs")?.map((value) => (Number.isNaN(value) ? null : value)) ?? null,
    topk_prompt_logprobs: unpackTopk(message.topkPromptLogprobs, "topk_prompt_logprobs"),
    ...(targets && { target_prompt_logprobs: unpackTensor(targets, "target_prompt_logprobs") }),
    ...(alternatives && {
      prompt_alt_tokens: {
        tokens: unpackTensor(alternatives.tokens, "prompt_alt_tokens.tokens"),
        logprobs: unpackTensor(alternatives.logprobs, "prompt_alt_tokens.logprobs"),
      },
    }),
  };
}

const floatsOrNull = (bytes: Uint8Array | undefined, name: string): number[] | null =>
  bytes?.length ? unpackFloat32(bytes, name) : null;

function unpackSequence(sequence: SampledSequence, i: number): Schemas["SampledSequence"] {
  const name = `sequences[${i}]`;
  const stop_reason = STOP_REASONS[sequence.stopReason];
  if (!stop_reason) throw new Error(`${name} has the unknown stop_reason ${sequence.stopReason}`);
  const tokens = unpackInt32(sequence.tokens, `${name}.tokens`);
  const logprobs = floatsOrNull(sequence.logprobs, `${name}.logprobs`);
  if (logprobs && logprobs.length !== tokens.length)
    throw new Error(`${name} has ${logprobs.length} logprobs for ${tokens.length} tokens`);
  const topk = unpackTopk(sequence.topkSampledLogprobs, `${name}.topk_sampled_logprobs`);
  return {
    ...readScalars(SampledSequenceSchema, sequence),
    stop_reason,
    tokens,
    logprobs,
    ...(topk && { topk_sampled_logprobs: topk }),
  };
}

function unpackTopk(topk: TopkLogprobs | undefined, name: string): Schemas["TopkLogprobs"] {
  if (!topk?.k || !topk.length) return null;
  const { k, length } = topk;
  const [ids, logprobs] = [unpackInt32(topk.tokenIds, name), unpackFloat32(topk.logprobs, name)];
  if (ids.length !== k * length || logprobs.length !== ids.length)
    throw new Error(`${name} does not hold ${length} rows of ${k}`);
  const isUsed = ([id, logprob]: number[]): boolean => id !== 0 || logprob !== PADDING;
  return Array.from({ length }, (_, row) => {
    const pairs = ids.slice(row * k, (row + 1) * k).map((id, i) => [id, logprobs[row * k + i] as number]);
    return isUsed(pairs[0] ?? []) ? pairs.slice(0, pairs.findLastIndex(isUsed) + 1) : null;
  });
}
