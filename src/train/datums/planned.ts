// Datums whose size is known before they are built, and which are built in typed arrays.
import type { ExamplePlan, TrainingExample } from "../../chat/types.js";
import { truncate } from "./length.js";
import { type CompactDatum, tokenCount } from "./shift.js";
import { type SupervisedDatum, supervisedDatum } from "./supervised.js";

export interface PlannedDatum {
  /** The length of its input. */
  length: number;
  /** The number of targets that have a weight. */
  trained: number;
  /** No target before this position has a weight. */
  firstTrained: number;
  build(): CompactDatum;
}

/** The datum of an example that a renderer of `createRenderer` has planned. */
export function fromPlan({ length, trained, firstTrained, build }: ExamplePlan): PlannedDatum {
  // `supervisedDatum` has the errors for examples that are too short, and drops the weight of the first token.
  if (trained === 0 || firstTrained === 0) return fromExample(build() as unknown as TrainingExample);
  return {
    length: length - 1,
    trained,
    firstTrained: firstTrained - 1,
    build() {
      const example = build();
      const [chunk, image] = example.model_input.chunks;
      if (image || chunk?.type !== "encoded_text")
        return compact(supervisedDatum(example as unknown as TrainingExample));
      // The input and the targets share one array, so a token and its weight take five bytes.
      const tokens = chunk.tokens as Int32Array;
      return {
        model_input: { chunks: [{ type: "encoded_text", tokens: tokens.subarray(0, -1) }] },
        loss_fn_inputs: { target_tokens: tokens.subarray(1), weights: example.weights.subarray(1) },
      };
    },
  };
}

/** The datum of any example, which is checked first. */
export const fromExample = (example: TrainingExample): PlannedDatum => fromBuilt(compact(supervisedDatum(example)));

/** What is left of a datum within `maxLength`. It is built only if a trained token may be in that part. */
export function cutPlanned(datum: PlannedDatum, maxLength: number): PlannedDatum[] {
  if (datum.firstTrained >= maxLength) return [];
  return [fromBuilt(truncate(datum.build(), maxLength))].filter(({ trained }) => trained > 0);
}

function fromBuilt(datum: CompactDatum): PlannedDatum {
  let trained = 0;
  for (const weight of datum.loss_fn_inputs.weights) if (weight !== 0) trained++;
  return { length: tokenCount([datum]), trained, firstTrained: 0, build: () => datum };
}

function compact({ model_input, loss_fn_inputs: { target_tokens, weights } }: SupervisedDatum): CompactDatum {
  const chunks = model_input.chunks.map((chunk) =>
    chunk.type === "encoded_text" ? { ...chunk, tokens: new Int32Array(chunk.tokens) } : chunk,
  );
  const isMask = weights.every((weight) => weight === 0 || weight === 1);
  return {
    model_input: { chunks },
    loss_fn_inputs: {
      target_tokens: new Int32Array(target_tokens),
      weights: isMask ? new Uint8Array(weights) : new Float32Array(weights),
    },
  };
}
