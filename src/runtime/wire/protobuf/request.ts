import type { Messages } from "../../../generated/messages.js";
import type { Batch, BatchDatum } from "../batch.js";
import { packInt32, packTensor } from "./arrays.js";
import { type Draft, encode } from "./encode.js";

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

function mapValues<From, To>(map: Readonly<Record<string, From | undefined>>, change: (value: From) => To) {
  const entries = Object.entries(map).map(([key, value]) => [key, value === undefined ? undefined : change(value)]);
  return Object.fromEntries(entries) as Record<string, To | undefined>;
}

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
