// Written by `npm run codegen` from openapi.yaml and tinker.proto. Do not edit.

export type Scalar = "bool" | "bytes" | "double" | "float" | "int32" | "int64" | "string" | "uint32" | "uint64";

/** How a field is written. A map's `type` is that of its values, and its keys are text. */
export interface Field {
  name: string;
  no: number;
  type: Scalar | keyof Messages;
  /** A `plain` field is left out when it is zero or empty, and an `optional` one only when it is missing. */
  form: "plain" | "optional" | "list" | "map";
}

export const DType = { DTYPE_UNSPECIFIED: 0, DTYPE_FLOAT32: 1, DTYPE_INT64: 2, DTYPE_INT32: 3, DTYPE_BFLOAT16: 4 } as const;

export const StopReason = { STOP_REASON_STOP: 0, STOP_REASON_LENGTH: 1 } as const;

/** Every binary message, under its wire names. Enums and 64-bit integers are numbers. */
export interface Messages {
  ForwardBackwardRequest: {
    model_id: string;
    seq_id: number;
    data: Messages["Datum"][];
    loss_fn: string;
    loss_fn_config: Record<string, number>;
    forward_only: boolean;
    loss_fn_config_v2: Record<string, Messages["LossConfigValue"]>;
  };
  LossConfigValue: {
    number?: number;
    text?: string;
  };
  Datum: {
    model_input: Messages["Chunk"][];
    loss_fn_inputs: Record<string, Messages["Tensor"]>;
    model_input_spans: Messages["ProvenanceSpan"][];
    loss_fn_input_spans: Messages["ProvenanceSpan"][];
  };
  Chunk: {
    encoded_text?: Messages["EncodedTextChunk"];
    image?: Messages["ImageChunk"];
    dmel?: Messages["DmelChunk"];
  };
  EncodedTextChunk: {
    tokens: Uint8Array;
  };
  ImageChunk: {
    data: Uint8Array;
    format: string;
    expected_tokens?: number;
  };
  DmelChunk: {
    dmel: Uint8Array;
  };
  Tensor: {
    dense?: Uint8Array;
    sparse_csr?: Messages["SparseCsr"];
    dtype: number;
    shape: number[];
  };
  SparseCsr: {
    values: Uint8Array;
    crow_indices: Uint8Array;
    col_indices: Uint8Array;
  };
  ProvenanceSpan: {
    prompt_tokens?: Messages["PromptProvenanceSpan"];
    sampled_tokens?: Messages["SampledProvenanceSpan"];
  };
  PromptProvenanceSpan: {
    sequence_id: string;
    offset: number;
    length: number;
  };
  SampledProvenanceSpan: {
    sequence_id: string;
    offset: number;
    length: number;
  };
  ForwardBackwardOutput: {
    loss_fn_output_type: string;
    loss_fn_outputs: Messages["ArrayRecord"][];
    metrics: Record<string, number>;
  };
  ArrayRecord: {
    type_tag: string;
    fields: Record<string, Messages["BatchedTensor"]>;
    num_datums: number;
  };
  BatchedTensor: {
    data: Uint8Array;
    offsets: Uint8Array;
    dtype: number;
    trailing_shape: number[];
  };
  SampleResponse: {
    sequences: Messages["SampledSequence"][];
    prompt_logprobs?: Uint8Array;
    topk_prompt_logprobs?: Messages["TopkLogprobs"];
    prompt_cache_hit_tokens: number;
    target_prompt_logprobs?: Messages["Tensor"];
    prompt_alt_tokens?: Messages["PromptAltTokens"];
  };
  SampledSequence: {
    stop_reason: number;
    tokens: Uint8Array;
    logprobs?: Uint8Array;
    topk_sampled_logprobs?: Messages["TopkLogprobs"];
  };
  TopkLogprobs: {
    token_ids: Uint8Array;
    logprobs: Uint8Array;
    k: number;
    length: number;
  };
  PromptAltTokens: {
    tokens?: Messages["Tensor"];
    logprobs?: Messages["Tensor"];
  };
}

export const messages: Record<keyof Messages, Field[]> = {
  ForwardBackwardRequest: [
    {"name":"model_id","no":1,"type":"string","form":"plain"},
    {"name":"seq_id","no":2,"type":"int32","form":"plain"},
    {"name":"data","no":3,"type":"Datum","form":"list"},
    {"name":"loss_fn","no":4,"type":"string","form":"plain"},
    {"name":"loss_fn_config","no":5,"type":"double","form":"map"},
    {"name":"forward_only","no":6,"type":"bool","form":"plain"},
    {"name":"loss_fn_config_v2","no":7,"type":"LossConfigValue","form":"map"},
  ],
  LossConfigValue: [
    {"name":"number","no":1,"type":"double","form":"optional"},
    {"name":"text","no":2,"type":"string","form":"optional"},
  ],
  Datum: [
    {"name":"model_input","no":1,"type":"Chunk","form":"list"},
    {"name":"loss_fn_inputs","no":2,"type":"Tensor","form":"map"},
    {"name":"model_input_spans","no":3,"type":"ProvenanceSpan","form":"list"},
    {"name":"loss_fn_input_spans","no":4,"type":"ProvenanceSpan","form":"list"},
  ],
  Chunk: [
    {"name":"encoded_text","no":1,"type":"EncodedTextChunk","form":"optional"},
    {"name":"image","no":2,"type":"ImageChunk","form":"optional"},
    {"name":"dmel","no":3,"type":"DmelChunk","form":"optional"},
  ],
  EncodedTextChunk: [
    {"name":"tokens","no":1,"type":"bytes","form":"plain"},
  ],
  ImageChunk: [
    {"name":"data","no":1,"type":"bytes","form":"plain"},
    {"name":"format","no":2,"type":"string","form":"plain"},
    {"name":"expected_tokens","no":3,"type":"int32","form":"optional"},
  ],
  DmelChunk: [
    {"name":"dmel","no":1,"type":"bytes","form":"plain"},
  ],
  Tensor: [
    {"name":"dense","no":1,"type":"bytes","form":"optional"},
    {"name":"sparse_csr","no":2,"type":"SparseCsr","form":"optional"},
    {"name":"dtype","no":3,"type":"int32","form":"plain"},
    {"name":"shape","no":4,"type":"int64","form":"list"},
  ],
  SparseCsr: [
    {"name":"values","no":1,"type":"bytes","form":"plain"},
    {"name":"crow_indices","no":2,"type":"bytes","form":"plain"},
    {"name":"col_indices","no":3,"type":"bytes","form":"plain"},
  ],
  ProvenanceSpan: [
    {"name":"prompt_tokens","no":1,"type":"PromptProvenanceSpan","form":"optional"},
    {"name":"sampled_tokens","no":2,"type":"SampledProvenanceSpan","form":"optional"},
  ],
  PromptProvenanceSpan: [
    {"name":"sequence_id","no":1,"type":"string","form":"plain"},
    {"name":"offset","no":2,"type":"int64","form":"plain"},
    {"name":"length","no":3,"type":"int64","form":"plain"},
  ],
  SampledProvenanceSpan: [
    {"name":"sequence_id","no":1,"type":"string","form":"plain"},
    {"name":"offset","no":2,"type":"int64","form":"plain"},
    {"name":"length","no":3,"type":"int64","form":"plain"},
  ],
  ForwardBackwardOutput: [
    {"name":"loss_fn_output_type","no":1,"type":"string","form":"plain"},
    {"name":"loss_fn_outputs","no":2,"type":"ArrayRecord","form":"list"},
    {"name":"metrics","no":3,"type":"double","form":"map"},
  ],
  ArrayRecord: [
    {"name":"type_tag","no":1,"type":"string","form":"plain"},
    {"name":"fields","no":2,"type":"BatchedTensor","form":"map"},
    {"name":"num_datums","no":3,"type":"int64","form":"plain"},
  ],
  BatchedTensor: [
    {"name":"data","no":1,"type":"bytes","form":"plain"},
    {"name":"offsets","no":2,"type":"bytes","form":"plain"},
    {"name":"dtype","no":3,"type":"int32","form":"plain"},
    {"name":"trailing_shape","no":4,"type":"int64","form":"list"},
  ],
  SampleResponse: [
    {"name":"sequences","no":1,"type":"SampledSequence","form":"list"},
    {"name":"prompt_logprobs","no":2,"type":"bytes","form":"optional"},
    {"name":"topk_prompt_logprobs","no":3,"type":"TopkLogprobs","form":"optional"},
    {"name":"prompt_cache_hit_tokens","no":4,"type":"int32","form":"plain"},
    {"name":"target_prompt_logprobs","no":5,"type":"Tensor","form":"optional"},
    {"name":"prompt_alt_tokens","no":6,"type":"PromptAltTokens","form":"optional"},
  ],
  SampledSequence: [
    {"name":"stop_reason","no":1,"type":"int32","form":"plain"},
    {"name":"tokens","no":2,"type":"bytes","form":"plain"},
    {"name":"logprobs","no":3,"type":"bytes","form":"optional"},
    {"name":"topk_sampled_logprobs","no":4,"type":"TopkLogprobs","form":"optional"},
  ],
  TopkLogprobs: [
    {"name":"token_ids","no":1,"type":"bytes","form":"plain"},
    {"name":"logprobs","no":2,"type":"bytes","form":"plain"},
    {"name":"k","no":3,"type":"uint32","form":"plain"},
    {"name":"length","no":4,"type":"uint32","form":"plain"},
  ],
  PromptAltTokens: [
    {"name":"tokens","no":1,"type":"Tensor","form":"optional"},
    {"name":"logprobs","no":2,"type":"Tensor","form":"optional"},
  ],
};
