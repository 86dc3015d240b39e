export type { AdamParams, OptimizerState } from "./adam.js";
export { ModelError } from "./checks.js";
export { CONTEXT_LENGTH, MAX_SAMPLES } from "./limits.js";
export type { Adapter, LoraConfig } from "./lora.js";
export { PrefixCache } from "./prefix.js";
export { type SampleOptions, sample } from "./sample.js";
export { Trainer } from "./trainer.js";
