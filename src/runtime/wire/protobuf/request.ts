import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import {
  type ChunkSchema,
  DatumSchema,
  ForwardBackwardRequestSchema,
  ImageChunkSchema,
  type ProvenanceSpanSchema,
} from "../../../generated/tinker_pb.js";
import type { Batch, BatchDatum } from "../batch.js";
import { packInt32, packTensor } from "./arrays.js";
import { writeScalars } from "./scalars.js";

export type TrainingRequest = Batch & { model_id: string; seq_id: number; forward_only: boolean };

export function encodeTrainingRequest({ data, loss_fn_config, ...rest }: TrainingRequest): Uint8Array {
  const options = sortedEntries(loss_fn_config ?? {}).filter(([, value]) => value !== undefined);
  const request = create(ForwardBackwardRequestSchema, {
    ...writeScalars(ForwardBackwardRequestSchema, rest),
    data: data.map(packDatum),
    // Older servers read only the first map, and newer ones only the second.
    lossFnConfig: Object.fromEntries(
      options.flatMap(([key, value]) => (typeof value === "number" ? [[key, value]] : [])),
    ),
    lossFnConfigV2: Object.fromEntries(
      options.map(([key, value]) => [
        key,
        { value: typeof value === "number" ? { case: "number" as const, value } : { case: "text" as const, value } },
      ]),
    ),
  });
  return toBinary(ForwardBackwardRequestSchema, request);
}

/** Maps are written in the order of their keys, so that equal requests have equal bytes. */
const sortedEntries = <T>(map: Readonly<Record<string, T>>): [string, T][] =>
  Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));

function packDatum(datum: BatchDatum): MessageInitShape<typeof DatumSchema> {
  const { model_input, loss_fn_inputs, model_input_spans = [], loss_fn_input_spans = [], ...rest } = datum;
  return {
    ...writeScalars(DatumSchema, rest),
    modelInput: model_input.chunks.map(packChunk),
    lossFnInputs: Object.fromEntries(sortedEntries(loss_fn_inputs).map(([key, tensor]) => [key, packTensor(tensor)])),
    modelInputSpans: model_input_spans.map(packSpan),
    lossFnInputSpans: loss_fn_input_spans.map(packSpan),
  };
}

function packChunk(chunk: BatchDatum["model_input"]["chunks"][number]): MessageInitShape<typeof ChunkSchema> {
  if (chunk.type === "encoded_text")
    return { chunk: { case: "encodedText", value: { tokens: packInt32(chunk.tokens) } } };
  if (chunk.type === "dmel") return { chunk: { case: "dmel", value: { dmel: Buffer.from(chunk.dmel, "base64") } } };
  const { type, data, ...rest } = chunk;
  return {
    chunk: { case: type, value: { ...writeScalars(ImageChunkSchema, rest), data: Buffer.from(data, "base64") } },
  };
}

function packSpan(
  span: NonNullable<BatchDatum["model_input_spans"]>[number],
): MessageInitShape<typeof ProvenanceSpanSchema> {
  const value = { sequenceId: span.sequence_id, offset: BigInt(span.offset), length: BigInt(span.length) };
  return { span: span.type === "prompt_tokens" ? { case: "promptTokens", value } : { case: "sampledTokens", value } };
}
