import { ModelInput } from "tinkex";

const tokens = [...Buffer.from("Oslo is in Norway.")];
const batch = {
  data: [
    {
      model_input: ModelInput.fromTokens(tokens.slice(0, -1)),
      loss_fn_inputs: { target_tokens: tokens.slice(1), weights: tokens.slice(1).map(() => 1) },
    },
  ],
  loss_fn: "cross_entropy",
};

/** Takes steps, and gives the logprobs that they lead to. Those are float32, which hides a platform's last bits. */
export async function train(training, steps) {
  for (let i = 0; i < steps; i++)
    await Promise.all([training.forwardBackward(batch), training.optimStep({ learning_rate: 0.05 })]);
  return (await training.forward(batch)).loss_fn_outputs[0].logprobs.data;
}

export async function sample(service, model_path) {
  const sampler = await service.createSamplingClient({ model_path });
  const { sequences } = await sampler.sample({ prompt: "Oslo", sampling_params: { max_tokens: 14, seed: 1 } });
  return { tokens: sequences[0].tokens, logprobs: sequences[0].logprobs };
}
