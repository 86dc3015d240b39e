import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import type { Schemas } from "../generated/client.js";
import {
  type ArrayRecordSchema,
  type Chunk,
  type Datum,
  DType,
  ForwardBackwardOutputSchema,
  ForwardBackwardRequestSchema,
  type ProvenanceSpan,
  SampleResponseSchema,
  StopReason,
  type TopkLogprobsSchema,
} from "../generated/tinker_pb.js";
import {
  packFloat32,
  packInt32,
  packInt64,
  packTensor,
  unpackInt32,
  unpackTensor,
} from "../runtime/wire/protobuf/arrays.js";
import { PADDING } from "../runtime/wire/protobuf/results.js";
import type { TensorData } from "../runtime/wire/tensor.js";

// The server's half of the binary protocol: it reads what clients write, and writes what they read.

export type DecodedRequest = Schemas["ForwardBackwardInput"] & {
  model_id: string;
  seq_id: number;
  forward_only: boolean;
};

export function decodeTrainingRequest(bytes: Uint8Array): DecodedRequest {
  const request = fromBinary(ForwardBackwardRequestSchema, bytes);
  const options = Object.entries(request.lossFnConfigV2).map(([key, { value }]) => [key, value.value ?? 0]);
  return {
    model_id: request.modelId,
    seq_id: request.seqId,
    forward_only: request.forwardOnly,
    data: request.data.map((datum, i) => unpackDatum(datum, `data[${i}]`)),
    loss_fn: request.lossFn,
    loss_fn_config: options.length > 0 ? Object.fromEntries(options) : { ...request.lossFnConfig },
  };
}

function unpackDatum(
  { modelInput, lossFnInputs, modelInputSpans, lossFnInputSpans }: Datum,
  name: string,
): Schemas["Datum"] {
  const inputs = Object.entries(lossFnInputs).map(([key, tensor]) => [key, unpackTensor(tensor, `${name}.${key}`)]);
  return {
    model_input: { chunks: modelInput.map((chunk) => unpackChunk(chunk, name)) },
    loss_fn_inputs: Object.fromEntries(inputs),
    ...(modelInputSpans.length > 0 && { model_input_spans: modelInputSpans.map(unpackSpan) }),
    ...(lossFnInputSpans.length > 0 && { loss_fn_input_spans: lossFnInputSpans.map(unpackSpan) }),
  };
}

function unpackChunk({ chunk }: Chunk, name: string): Schemas["Chunk"] {
  if (chunk.case === "encodedText") return { type: "encoded_text", tokens: unpackInt32(chunk.value.tokens, name) };
  if (chunk.case === "dmel") return { type: "dmel", dmel: Buffer.from(chunk.value.dmel).toString("base64") };
  if (!chunk.case) throw new Error(`${name} has a chunk of no known kind`);
  const { data, format, expectedTokens } = chunk.value;
  return {
    type: "image",
    data: Buffer.from(data).toString("base64"),
    format: format as Schemas["ImageChunk"]["format"],
    ...(expectedTokens !== undefined && { expected_tokens: expectedTokens }),
  };
}

function unpackSpan({ span }: ProvenanceSpan): Schemas["ProvenanceSpan"] {
  if (!span.case) throw new Error("a provenance span is of no known kind");
  const { sequenceId, offset, length } = span.value;
  const type = span.case === "promptTokens" ? "prompt_tokens" : "sampled_tokens";
  return { type, sequence_id: sequenceId, offset: Number(offset), length: Number(length) };
}

type Output = Record<string, TensorData>;

export function encodeTrainingResult({
  loss_fn_output_type,
  loss_fn_outputs,
  metrics,
}: Schemas["ForwardBackwardOutput"]): Uint8Array {
  // A record has one dtype and trailing shape for each field, so a change of either starts the next.
  const layoutOf = (output: Output = {}): string =>
    JSON.stringify(Object.entries(output).map(([key, { dtype, shape }]) => [key, dtype, shape?.slice(1)]));
  const records: Output[][] = [];
  for (const output of loss_fn_outputs) {
    const last = records.at(-1);
    if (last && layoutOf(last[0]) === layoutOf(output)) last.push(output);
    else records.push([output]);
  }
  const message = { lossFnOutputType: loss_fn_output_type, lossFnOutputs: records.map(packRecord), metrics };
  return toBinary(ForwardBackwardOutputSchema, create(ForwardBackwardOutputSchema, message));
}

function packRecord(outputs: Output[]): MessageInitShape<typeof ArrayRecordSchema> {
  const fields = Object.entries(outputs[0] ?? {}).map(([key, { dtype, shape }]) => {
    const rows = outputs.map((output) => (dtype === "int64" ? packInt64 : packFloat32)(output[key]?.data ?? []));
    const offsets = [0];
    for (const row of rows) offsets.push((offsets.at(-1) ?? 0) + row.length);
    const field = {
      data: Buffer.concat(rows),
      offsets: packInt64(offsets),
      dtype: dtype === "int64" ? DType.DTYPE_INT64 : DType.DTYPE_FLOAT32,
      trailingShape: shape?.slice(1).map(BigInt) ?? [],
    };
    return [key, field];
  });
  return { numDatums: BigInt(outputs.length), fields: Object.fromEntries(fields) };
}

export function encodeSampleResult(result: Schemas["SampleResponse"]): Uint8Array {
  const {
    prompt_logprobs: scores,
    topk_prompt_logprobs: topk,
    target_prompt_logprobs: targets,
    prompt_alt_tokens: alternatives,
  } = result;
  const message = create(SampleResponseSchema, {
    sequences: result.sequences.map(({ stop_reason, tokens, logprobs, topk_sampled_logprobs }) => ({
      stopReason: stop_reason === "stop" ? StopReason.STOP : StopReason.LENGTH,
      tokens: packInt32(tokens),
      ...(logprobs && { logprobs: packFloat32(logprobs) }),
      ...(topk_sampled_logprobs && { topkSampledLogprobs: packTopk(topk_sampled_logprobs) }),
    })),
    promptCacheHitTokens: result.prompt_cache_hit_tokens ?? 0,
    ...(scores && { promptLogprobs: packFloat32(scores.map((value) => value ?? Number.NaN)) }),
    ...(topk && { topkPromptLogprobs: packTopk(topk) }),
    ...(targets && { targetPromptLogprobs: packTensor(targets) }),
    ...(alternatives && {
      promptAltTokens: { tokens: packTensor(alternatives.tokens), logprobs: packTensor(alternatives.logprobs) },
    }),
  });
  return toBinary(SampleResponseSchema, message);
}

function packTopk(rows: NonNullable<Schemas["TopkLogprobs"]>): MessageInitShape<typeof TopkLogprobsSchema> {
  const k = rows.reduce((widest, row) => Math.max(widest, row?.length ?? 0), 1);
  const column = (part: number, padding: number): number[] =>
    rows.flatMap((row) => Array.from({ length: k }, (_, i) => row?.[i]?.[part] ?? padding));
  return { tokenIds: packInt32(column(0, 0)), logprobs: packFloat32(column(1, PADDING)), k, length: rows.length };
}
