import { ServiceClient } from "tinkex";
import { work } from "./work.js";

await work(async (baseUrl, trains) => {
  const service = new ServiceClient({ baseUrl, apiKey: "tml-bench" });
  const training = trains ? await service.createLoraTrainingClient({ base_model: "b" }) : undefined;
  const sampler = trains ? undefined : await service.createSamplingClient({ base_model: "b" });
  return {
    sample: async (params) => sampler?.sample(params),
    step: (data) =>
      Promise.all([training?.forwardBackward({ data, loss_fn: "cross_entropy" }), training?.optimStep({})]),
  };
});
