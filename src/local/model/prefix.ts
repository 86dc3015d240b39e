import { LAYERS, type Weights, WIDTH } from "./base.js";
import type { Cache } from "./network.js";

/** Prompts are reused in whole blocks, as by the engines that serve large models. */
const BLOCK = 16;

/** The keys and values of the latest prompt, for a next one that begins in the same way. */
export class PrefixCache {
  #latest: { weights: Weights; prompt: number[]; cache: Cache } | undefined;

  /** Copies what is known of the prompt into `cache`, and returns how many positions that is, at most `limit`. */
  fill(cache: Cache, weights: Weights, prompt: ArrayLike<number>, limit: number): number {
    const latest = this.#latest;
    if (latest?.weights !== weights) return 0;
    let shared = 0;
    while (shared < limit && latest.prompt[shared] === prompt[shared]) shared++;
    shared -= shared % BLOCK;
    for (const layer of LAYERS)
      for (const part of ["keys", "values"] as const)
        cache[layer][part].data.set(latest.cache[layer][part].data.subarray(0, shared * WIDTH));
    return shared;
  }

  keep(cache: Cache, weights: Weights, prompt: ArrayLike<number>): void {
    this.#latest = { weights, prompt: Array.from(prompt), cache };
  }
}
