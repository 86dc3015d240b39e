export const PROMPT_TOKENS = 512;
export const SEQUENCES = 4;
export const SEQUENCE_TOKENS = 256;
export const DATUM_TOKENS = 2048;
export const STEPS = 10;

function tokens(seed: number, length: number): number[] {
  const ids: number[] = [];
  for (let i = 0; i < length; i++) ids.push((seed * 7919 + i * 104_729) % 150_000);
  return ids;
}

export const sampleParams = (i: number) => ({
  prompt: { chunks: [{ type: "encoded_text" as const, tokens: tokens(i, PROMPT_TOKENS) }] },
  num_samples: SEQUENCES,
  sampling_params: { max_tokens: SEQUENCE_TOKENS, temperature: 1, top_k: -1, top_p: 1 },
});

export const batch = (step: number, datums: number) =>
  Array.from({ length: datums }, (_, i) => {
    const ids = tokens(step * datums + i, DATUM_TOKENS + 1);
    const target_tokens = ids.slice(1);
    return {
      model_input: { chunks: [{ type: "encoded_text" as const, tokens: ids.slice(0, -1) }] as const },
      loss_fn_inputs: { target_tokens, weights: target_tokens.map((_, at) => (at < PROMPT_TOKENS ? 0 : 1)) },
    };
  });

/** What each side has to offer, once it has a session, a model and a sampler. */
export interface Side {
  sample(params: ReturnType<typeof sampleParams>): Promise<unknown>;
  step(data: ReturnType<typeof batch>): Promise<unknown>;
}
