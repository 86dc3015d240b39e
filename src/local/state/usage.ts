/** Tokens of the work that a server has carried out successfully. Work counts once, however often it is resent. */
export interface LocalUsage {
  /** Input positions of forward-backward passes. */
  trainedTokens: number;
  /** Input positions of forward-only passes. */
  forwardTokens: number;
  /** Prompt tokens that were not cached, once for each request however many sequences it asks for. */
  prefilledTokens: number;
  /** Prompt tokens that results reported as `prompt_cache_hit_tokens`. */
  cachedTokens: number;
  /** Tokens of all generated sequences. */
  sampledTokens: number;
}

export const noUsage = (): LocalUsage => ({
  trainedTokens: 0,
  forwardTokens: 0,
  prefilledTokens: 0,
  cachedTokens: 0,
  sampledTokens: 0,
});
