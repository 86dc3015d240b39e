import type { Schemas } from "../generated/client.js";
import { DType, type Messages, StopReason } from "../generated/messages.js";
import {
  packFloat32,
  packInt32,
  packInt64,
  packTensor,
  unpackInt32,
  unpackTensor,
} from "../runtime/wire/protobuf/arrays.js";
import { type Draft, decode, encode } from "../runtime/wire/protobuf/codec.js";
import { PADDING } from "../runtime/wire/protobuf/messages.js";
import type { TensorData } from "../runtime/wire/tensor.js";

// The server's half of the binary protocol: it reads what clients write, and writes what they read.

export type DecodedRequest = Schemas["ForwardBackwardInput"] & {
  model_id: string;
  seq_id: number;
  forward_only: boolean;
};

export function decodeTrainingRequest(bytes: Uint8Array): DecodedRequest {
  const { loss_fn_config_v2, ...request } = decode("ForwardBackwardRequest", bytes);
  const options = Object.entries(loss_fn_config_v2).map(([key, { number = 0, text }]) => [key, text ?? number]);
  return {
    ...request,
    data: request.data.map((datum, i) => unpackDatum(datum, `data[${i}]`)),
    loss_fn_config: options.length > 0 ? Object.fromEntries(options) : request.loss_fn_config,
  };
}

function unpackDatum(datum: Messages["Datum"], name: string): Schemas["Datum"] {
  const { model_input, loss_fn_inputs, model_input_spans, loss_fn_input_spans, ...rest } = datum;
  const inputs = Object.entries(loss_fn_inputs).map(([key, tensor]) => [key, unpackTensor(tensor, `${name}.${key}`)]);
  return {
    ...rest,
    model_input: { chunks: model_input.map((chunk) => unpackChunk(chunk, name)) },
    loss_fn_inputs: Object.fromEntries(inputs),
    ...(model_input_spans.length > 0 && { model_input_spans: model_input_spans.map(unpackSpan) }),
    ...(loss_fn_input_spans.length > 0 && { loss_fn_input_spans: loss_fn_input_spans.map(unpackSpan) }),
  };
}

function unpackChunk({ encoded_text, dmel, image }: Messages["Chunk"], name: string): Schemas["Chunk"] {
  if (encoded_text) return { type: "encoded_text", tokens: unpackInt32(encoded_text.tokens, name) };
  if (dmel) return { type: "dmel", dmel: Buffer.from(dmel.dmel).toString("base64") };
  if (!image) throw new Error(`${name} has a chunk of no known kind`);
  const format = image.format as Schemas["ImageChunk"]["format"];
  return { type: "image", ...image, data: Buffer.from(image.data).toString("base64"), format };
}

function unpackSpan({ prompt_tokens, sampled_tokens }: Messages["ProvenanceSpan"]): Schemas["ProvenanceSpan"] {
  if (prompt_tokens) return { type: "prompt_tokens", ...prompt_tokens };
  if (sampled_tokens) return { type: "sampled_tokens", ...sampled_tokens };
  throw new Error("a provenance span is of no known kind");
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
  return encode("ForwardBackwardOutput", { loss_fn_output_type, loss_fn_outputs: records.map(packRecord), metrics });
}

function packRecord(outputs: Output[]): Draft<Messages["ArrayRecord"]> {
  const fields = Object.entries(outputs[0] ?? {}).map(([key, { dtype, shape }]) => {
    const rows = outputs.map((output) => (dtype === "int64" ? packInt64 : packFloat32)(output[key]?.data ?? []));
    const offsets = [0];
    for (const row of rows) offsets.push((offsets.at(-1) ?? 0) + row.length);
    const field = {
      data: Buffer.concat(rows),
      offsets: packInt64(offsets),
      dtype: dtype === "int64" ? DType.DTYPE_INT64 : DType.DTYPE_FLOAT32,
      trailing_shape: shape?.slice(1),
    };
    return [key, field];
  });
  return { num_datums: outputs.length, fields: Object.fromEntries(fields) };
}

export function encodeSampleResult(result: Schemas["SampleResponse"]): Uint8Array {
  const {
    prompt_logprobs: scores,
    topk_prompt_logprobs: topk,
    target_prompt_logprobs: targets,
    prompt_alt_tokens: alternatives,
  } = result;
  return encode("SampleResponse", {
    sequences: result.sequences.map(({ stop_reason, tokens, logprobs, topk_sampled_logprobs }) => ({
      stop_reason: stop_reason === "stop" ? StopReason.STOP_REASON_STOP : StopReason.STOP_REASON_LENGTH,
      tokens: packInt32(tokens),
      logprobs: logprobs && packFloat32(logprobs),
      topk_sampled_logprobs: topk_sampled_logprobs && packTopk(topk_sampled_logprobs),
    })),
    prompt_cache_hit_tokens: result.prompt_cache_hit_tokens,
    prompt_logprobs: scores && packFloat32(scores.map((value) => value ?? Number.NaN)),
    topk_prompt_logprobs: topk && packTopk(topk),
    target_prompt_logprobs: targets && packTensor(targets),
    prompt_alt_tokens: alternatives && {
      tokens: packTensor(alternatives.tokens),
      logprobs: packTensor(alternatives.logprobs),
    },
  });
}

function packTopk(rows: NonNullable<Schemas["TopkLogprobs"]>): Draft<Messages["TopkLogprobs"]> {
  const k = rows.reduce((widest, row) => Math.max(widest, row?.length ?? 0), 1);
  const column = (part: number, padding: number): number[] =>
    rows.flatMap((row) => Array.from({ length: k }, (_, i) => row?.[i]?.[part] ?? padding));
  return { token_ids: packInt32(column(0, 0)), logprobs: packFloat32(column(1, PADDING)), k, length: rows.length };
}
