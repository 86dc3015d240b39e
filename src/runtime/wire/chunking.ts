import type { BatchDatum } from "./batch.js";
import { estimateInputBytes } from "./model-input.js";
import { estimateTensorBytes } from "./tensor.js";

/** The datums of one request. */
export interface Chunk {
  data: BatchDatum[];
  bytes: number;
}

export const estimateDatumBytes = ({ model_input, loss_fn_inputs }: BatchDatum): number =>
  Object.values(loss_fn_inputs).reduce(
    (sum, tensor) => sum + estimateTensorBytes(tensor),
    estimateInputBytes(model_input, 4),
  );

/** Splits a batch in order. A datum that is over the byte limit by itself travels alone. */
export function splitBatch(data: readonly BatchDatum[], maxDatums: number, maxBytes: number): Chunk[] {
  const chunks: Chunk[] = [];
  for (const datum of data) {
    const bytes = estimateDatumBytes(datum);
    const last = chunks.at(-1);
    if (last && last.data.length < maxDatums && last.bytes + bytes <= maxBytes) {
      last.data.push(datum);
      last.bytes += bytes;
    } else {
      chunks.push({ data: [datum], bytes });
    }
  }
  return chunks;
}
