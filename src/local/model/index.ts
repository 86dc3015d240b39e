export type { AdamParams, OptimizerState } from "./adam.js";
export { ModelError } from "./checks.js";
export { CONTEXT_LENGTH, MAX_RANK, MAX_SAMPLES, VOCAB_SIZE } from "./limits.js";
export type { Adapter, LoraConfig } from "./lora.js";
export type { Example } from "./losses.js";
export { PrefixCache } from "./prefix.js";
export { type SampledSequence, type SampleOptions, type SampleResult, sample } from "./sample.js";
export { Trainer } from "./trainer.js";
