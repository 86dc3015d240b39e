/** Ids 0 to 255 are bytes, and the rest are the markers of ChatML. */
export const VOCAB_SIZE = 265;
export const CONTEXT_LENGTH = 4096;
export const MAX_RANK = 128;
export const MAX_SAMPLES = 1024;
/** Caps the tokens and top-k entries that one sampling call may generate, since all are held in memory. */
export const MAX_SAMPLED_ENTRIES = 2 ** 21;
