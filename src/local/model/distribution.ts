import { check, fitsFloat32 } from "./limits.js";
import type { Random } from "./matrix.js";

export interface Shaping {
  /** 0 is greedy. */
  temperature: number;
  /** -1 or 0 keeps every token. */
  topK: number;
  /** Applied after temperature and top-k. */
  topP: number;
}

export function logprobOf(logprobs: Float64Array, token: number): number {
  const logprob = logprobs[token] as number;
  check(
    fitsFloat32(logprob),
    "The adapter has diverged: its logprobs are not finite. Train with a lower learning rate.",
  );
  return Math.fround(logprob);
}

/** Token ids from most to least likely, with ties going to the lower id. */
const ranked = (logprobs: Float64Array): number[] =>
  Array.from(logprobs.keys()).sort((a, b) => (logprobs[b] as number) - (logprobs[a] as number));

export const topTokens = (logprobs: Float64Array, k: number): [number, number][] =>
  ranked(logprobs)
    .slice(0, k)
    .map((token) => [token, logprobOf(logprobs, token)]);

/** Returns a function that draws one token each time it is called. */
export function drawFrom(logprobs: Float64Array, { temperature, topK, topP }: Shaping): (random: Random) => number {
  let best = 0;
  for (let i = 1; i < logprobs.length; i++) if ((logprobs[i] as number) > (logprobs[best] as number)) best = i;
  if (temperature === 0) return () => best;
  // Sorting is the costly part of a draw, and only truncation needs it.
  const order = topK > 0 || topP < 1 ? ranked(logprobs) : undefined;
  const cumulative = new Float64Array(topK > 0 ? Math.min(topK, logprobs.length) : logprobs.length);
  let total = 0;
  for (let i = 0; i < cumulative.length; i++) {
    total += Math.exp(((logprobs[order?.[i] ?? i] as number) - (logprobs[best] as number)) / temperature);
    cumulative[i] = total;
  }
  const kept = topP < 1 ? (cumulative.find((mass) => mass >= topP * total) ?? total) : total;
  return (random) => {
    const point = random() * kept;
    const index = cumulative.findIndex((mass) => mass > point);
    return order?.[index] ?? index;
  };
}
