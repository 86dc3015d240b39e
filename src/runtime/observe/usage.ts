/** The tokens of the work whose results a client has received. Work that was sent twice counts once. */
export interface Usage {
  /** Input positions of passes that add gradients. */
  trainedTokens: number;
  /** Input positions of forward-only passes, the first pass of a custom loss among them. */
  forwardTokens: number;
  /** Prompt tokens that were not in the server's cache, counted once for each request. */
  prefilledTokens: number;
  /** Prompt tokens that were. */
  cachedTokens: number;
  /** Generated tokens. */
  sampledTokens: number;
}

export const noUsage = (): Usage => ({
  trainedTokens: 0,
  forwardTokens: 0,
  prefilledTokens: 0,
  cachedTokens: 0,
  sampledTokens: 0,
});
