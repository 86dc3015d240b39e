export type { AdamParams, OptimizerState } from "./adam.js";
export { CONTEXT_LENGTH, MAX_SAMPLES, ModelError } from "./limits.js";
export type { Adapter, LoraConfig } from "./lora.js";
export { PrefixCache } from "./network.js";
export { type SampleOptions, sample } from "./sample.js";
export { Trainer } from "./trainer.js";
