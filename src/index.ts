import type { Schemas } from "./generated/client.js";

export type { CallOptions, Numbers, Schemas } from "./generated/client.js";
export * from "./runtime/clients/rest/index.js";
export { SamplingClient, type TextSampleResponse } from "./runtime/clients/sampling/client.js";
export type { CreateSamplingClientParams } from "./runtime/clients/sampling/create.js";
export type { SampleParams } from "./runtime/clients/sampling/request.js";
export { type CloseParams, ServiceClient } from "./runtime/clients/service.js";
export { type CheckGradientsOptions, checkGradients } from "./runtime/clients/training/check-gradients.js";
export { type SaveWeightsAndGetSamplingClientParams, TrainingClient } from "./runtime/clients/training/client.js";
export type {
  CreateLoraTrainingClientParams,
  CreateTrainingClientFromStateParams,
} from "./runtime/clients/training/create.js";
export type { CustomLoss, CustomLossResult, ForwardBackwardCustomParams } from "./runtime/clients/training/custom.js";
export type {
  SaveStateParams,
  SaveWeightsExternalParams,
  SaveWeightsForSamplerParams,
} from "./runtime/clients/training/saves.js";
export type { OptimStepParams } from "./runtime/clients/training/step.js";
export type { ClientOptions, Logger, ServiceClientOptions } from "./runtime/config/options.js";
export {
  TinkerError,
  type TinkerErrorCategory,
  type TinkerErrorCode,
  type TinkerErrorDetails,
  type TinkerErrorReason,
} from "./runtime/errors.js";
export type { TinkerEvents, WarningCode } from "./runtime/events.js";
export type { Call, Middleware, Reply } from "./runtime/http/call.js";
export { ModelInput } from "./runtime/model-input.js";
export type { Usage } from "./runtime/observe/usage.js";
export {
  type DecodeOptions,
  type EncodeOptions,
  type LoadTokenizerOptions,
  loadTokenizer,
  type ResolveTokenizerOptions,
  resolveTokenizerId,
  type Tokenizer,
} from "./runtime/tokenizer/index.js";
export type { Datum, ForwardParams, LossConfig, LossInputs, LossName } from "./runtime/wire/batch.js";
export type { ModelInputLike } from "./runtime/wire/model-input.js";
export type { TensorData, TensorLike } from "./runtime/wire/tensor.js";

/** The result of `forward` and `forwardBackward`. */
export type ForwardBackwardOutput = Schemas["ForwardBackwardOutput"];
/** The result of `sample`. */
export type SampleResponse = Schemas["SampleResponse"];
/** How to generate. */
export type SamplingParams = Schemas["SamplingParams"];
