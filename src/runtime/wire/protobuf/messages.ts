import type { Schemas } from "../../../generated/client.js";
import type { Messages } from "../../../generated/messages.js";
import type { Batch, BatchDatum } from "../batch.js";
import { mapValues } from "../params.js";
import { sizeOf, type TensorData } from "../tensor.js";
import {
  dtypeName,
  packInt32,
  packTensor,
  unpack,
  unpackFloat32,
  unpackInt32,
  unpackInt64,
  unpackTensor,
} from "./arrays.js";
import { type Draft, decode, encode } from "./codec.js";

export type TrainingRequest = Batch & { model_id: string; seq_id: number; forward_only: boolean };

export const encodeTrainingRequest = ({ data, loss_fn_config = {}, ...rest }: TrainingRequest): Uint8Array =>
  encode("ForwardBackwardRequest", {
    ...rest,
    data: data.map(packDatum),
    // Older servers read only the first map, and newer ones only the second.
    loss_fn_config: mapValues(loss_fn_config, (value) => (typeof value === "number" ? value : undefined)),
    loss_fn_config_v2: mapValues(loss_fn_config, (value) =>
      typeof value === "number" ? { number: value } : { text: value },
    ),
  });

// Every field is handed on, so that one which the spec has and `tinker.proto` lacks is refused and not lost.
const packDatum = ({ model_input: { chunks, ...input }, ...datum }: BatchDatum): Draft<Messages["Datum"]> => ({
  ...input,
  ...datum,
  model_input: chunks.map(packChunk),
  loss_fn_inputs: mapValues(datum.loss_fn_inputs, packTensor),
  model_input_spans: datum.model_input_spans?.map(packSpan),
  loss_fn_input_spans: datum.loss_fn_input_spans?.map(packSpan),
});

function packChunk(chunk: BatchDatum["model_input"]["chunks"][number]): Draft<Messages["Chunk"]> {
  const { type, ...rest } = chunk;
  if (type === "encoded_text") return { encoded_text: { ...rest, tokens: packInt32(chunk.tokens) } };
  if (type === "dmel") return { dmel: { ...rest, dmel: Buffer.from(chunk.dmel, "base64") } };
  return { [type]: { ...rest, data: Buffer.from(chunk.data, "base64") } };
}

const packSpan = ({
  type,
  ...span
}: NonNullable<BatchDatum["model_input_spans"]>[number]): Draft<Messages["ProvenanceSpan"]> => ({ [type]: span });

/** A small record can claim any number of empty datums, so the count needs a limit. A real chunk has about 1,000. */
const MAX_DATUMS = 100_000;
const STOP_REASONS = ["stop", "length"] as const;
/** The logprob of an unused top-k cell, whose token is 0. */
export const PADDING = -99999;

export function decodeTrainingResult(bytes: Uint8Array): Schemas["ForwardBackwardOutput"] {
  const message = decode("ForwardBackwardOutput", bytes);
  const { loss_fn_output_type: type, loss_fn_outputs: records } = message;
  if (records.reduce((sum, record) => sum + countDatums(record), 0) > MAX_DATUMS) {
    throw new Error(`it claims more than ${MAX_DATUMS} datums`);
  }
  return {
    ...message,
    loss_fn_output_type: !type && records.length === 0 ? "ArrayRecord" : type.slice(type.lastIndexOf(":") + 1),
    loss_fn_outputs: records.flatMap(unpackRecord),
  };
}

function countDatums({ num_datums, fields }: Messages["ArrayRecord"]): number {
  if (num_datums < 0) throw new Error("num_datums is negative");
  return num_datums || Math.max(0, (Object.values(fields)[0]?.offsets.length ?? 0) / 8 - 1);
}

function unpackRecord(record: Messages["ArrayRecord"]): Record<string, TensorData>[] {
  const length = countDatums(record);
  const fields = mapValues(record.fields, (field, name) => unpackField(field, length, name));
  return Array.from({ length }, (_, i) => mapValues(fields, (tensors) => tensors[i] as TensorData));
}

function unpackField(field: Messages["BatchedTensor"], count: number, name: string): TensorData[] {
  const dtype = dtypeName(field.dtype, name);
  const offsets = unpackInt64(field.offsets, `${name}.offsets`);
  if (offsets.length !== count + 1) throw new Error(`${name} has ${offsets.length} offsets for ${count} datums`);
  const trailing = field.trailing_shape;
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
  const {
    target_prompt_logprobs: targets,
    prompt_alt_tokens: alternatives,
    ...message
  } = decode("SampleResponse", bytes);
  const scores = floatsOrNull(message.prompt_logprobs, "prompt_logprobs");
  const result: Schemas["SampleResponse"] = Object.assign(message, {
    sequences: message.sequences.map(unpackSequence),
    prompt_logprobs: scores?.map((value) => (Number.isNaN(value) ? null : value)) ?? null,
    topk_prompt_logprobs: unpackTopk(message.topk_prompt_logprobs, "topk_prompt_logprobs"),
  });
  if (targets) result.target_prompt_logprobs = unpackTensor(targets, "target_prompt_logprobs");
  if (alternatives) {
    result.prompt_alt_tokens = {
      tokens: unpackTensor(alternatives.tokens, "prompt_alt_tokens.tokens"),
      logprobs: unpackTensor(alternatives.logprobs, "prompt_alt_tokens.logprobs"),
    };
  }
  return result;
}

const floatsOrNull = (bytes: Uint8Array | undefined, name: string): number[] | null =>
  bytes?.length ? unpackFloat32(bytes, name) : null;

function unpackSequence(given: Messages["SampledSequence"], i: number): Schemas["SampledSequence"] {
  const { topk_sampled_logprobs, ...sequence } = given;
  const name = `sequences[${i}]`;
  // An unknown stop reason from a newer server must not fail the sample.
  const stop_reason = STOP_REASONS[sequence.stop_reason] ?? `unknown_${sequence.stop_reason}`;
  const tokens = unpackInt32(sequence.tokens, `${name}.tokens`);
  const logprobs = floatsOrNull(sequence.logprobs, `${name}.logprobs`);
  if (logprobs && logprobs.length !== tokens.length)
    throw new Error(`${name} has ${logprobs.length} logprobs for ${tokens.length} tokens`);
  const topk = unpackTopk(topk_sampled_logprobs, `${name}.topk_sampled_logprobs`);
  return Object.assign(sequence, { stop_reason, tokens, logprobs }, topk && { topk_sampled_logprobs: topk });
}

function unpackTopk(topk: Messages["TopkLogprobs"] | undefined, name: string): Schemas["TopkLogprobs"] {
  if (!topk?.k || !topk.length) return null;
  const { k, length } = topk;
  const [ids, logprobs] = [unpackInt32(topk.token_ids, name), unpackFloat32(topk.logprobs, name)];
  if (ids.length !== k * length || logprobs.length !== ids.length)
    throw new Error(`${name} does not hold ${length} rows of ${k}`);
  const isUsed = ([id, logprob]: number[]): boolean => id !== 0 || logprob !== PADDING;
  return Array.from({ length }, (_, row) => {
    const pairs = ids.slice(row * k, (row + 1) * k).map((id, i) => [id, logprobs[row * k + i] as number]);
    return isUsed(pairs[0] ?? []) ? pairs.slice(0, pairs.findLastIndex(isUsed) + 1) : null;
  });
}
