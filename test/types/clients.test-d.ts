import {
  type Datum,
  type ForwardBackwardOutput,
  ModelInput,
  type SamplingClient,
  type ServiceClient,
  type TrainingClient,
} from "tinkex";
import { expectTypeOf, test } from "vitest";

declare const service: ServiceClient;
declare const training: TrainingClient;
declare const sampler: SamplingClient;

const model_input = ModelInput.fromTokens([1]);
const supervised = [{ model_input, loss_fn_inputs: { target_tokens: [2], weights: new Float32Array(1) } }];
const policy: Datum<"ppo">[] = [
  { model_input, loss_fn_inputs: { target_tokens: [2], logprobs: [0], advantages: { data: [1] } } },
];

test("loss inputs and options are typed by the loss", () => {
  expectTypeOf(training.forwardBackward({ data: supervised, loss_fn: "cross_entropy" })).toEqualTypeOf<
    Promise<ForwardBackwardOutput>
  >();
  void training.forward({ data: policy, loss_fn: "cispo", loss_fn_config: { clip_high_threshold: 2 } });
  void training.forward({ data: policy, loss_fn: "dro", loss_fn_config: { beta: 0.1 } });
  // @ts-expect-error logprobs and advantages are missing
  void training.forwardBackward({ data: supervised, loss_fn: "ppo" });
  // @ts-expect-error weights are missing
  void training.forwardBackward({ data: policy, loss_fn: "cross_entropy" });
  // @ts-expect-error the mask is missing
  void training.forwardBackward({ data: policy, loss_fn: "gspo" });
  // @ts-expect-error beta belongs to dro
  void training.forwardBackward({ data: policy, loss_fn: "ppo", loss_fn_config: { beta: 0.1 } });
  // @ts-expect-error cross_entropy has no options
  void training.forwardBackward({ data: supervised, loss_fn: "cross_entropy", loss_fn_config: { beta: 0.1 } });
  // @ts-expect-error an input that the loss does not read
  const extra: Datum = { model_input, loss_fn_inputs: { target_tokens: [2], weights: [1], mask: [1] } };
  // @ts-expect-error text is not a tensor
  const text: Datum = { model_input, loss_fn_inputs: { target_tokens: "2", weights: [1] } };
  void [extra, text];
});

test("an unknown loss takes any inputs and options", () => {
  const data = [{ model_input, loss_fn_inputs: { values: { data: [1], dtype: "float32" as const } } }];
  void training.forwardBackward({ data, loss_fn: "ppo_critic", loss_fn_config: { mode: "clip", bound: 1 } });
  void training.forwardBackward({ data: policy, loss_fn: "stable_reinforce" });
});

test("the other params are typed", async () => {
  void training.optimStep({ type: "dimuon", learning_rate: 1, novel: true });
  // @ts-expect-error API data keeps its wire names
  void training.optimStep({ learningRate: 1 });
  // @ts-expect-error optimizer is required
  void service.createTrainingClientFromState({ path: "tinker://r/weights/a" });
  // @ts-expect-error a sampler needs weights
  void service.createSamplingClient({});
  // @ts-expect-error only saveState can overwrite
  void training.saveWeightsForSampler({ name: "a", overwrite: true });
  expectTypeOf((await training.saveWeightsForSampler({ name: "a" })).path).toBeString();
  service.on("retry", (event) => expectTypeOf(event.delayMs).toBeNumber());
});

test("only a string prompt gives text", async () => {
  const sampling_params = { stop: ["\n"] };
  expectTypeOf((await sampler.sample({ prompt: "Hi", sampling_params })).sequences[0]?.text).toEqualTypeOf<
    string | undefined
  >();
  expectTypeOf((await sampler.sample({ prompt: model_input, sampling_params })).sequences).items.not.toHaveProperty(
    "text",
  );
});
