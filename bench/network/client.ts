// Prints the shortest time of each kind of work, in milliseconds, against the server whose URL is the argument.
import { ServiceClient } from "tinkex";
import { batch, DATUM_TOKENS, sampleParams } from "../client/inputs.js";

const RUNS = 9;
const options = { baseUrl: process.argv[2], apiKey: "tml-benchmark", telemetry: false };
const sample = { ...sampleParams(0), num_samples: 1 };

/** A first run loads the code and opens the connections, and is not counted. Other load only ever adds time. */
async function time(work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let run = 0; run <= RUNS; run++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return Math.min(...times.slice(1));
}

const clients: ServiceClient[] = [];
const firstSample = await time(async () => {
  const fresh = new ServiceClient(options);
  clients.push(fresh);
  await (await fresh.createSamplingClient({ base_model: "b" })).sample(sample);
});
await Promise.all(clients.map((client) => client.close()));

const service = new ServiceClient(options);
const training = await service.createLoraTrainingClient({ base_model: "b" });
const step = (data: ReturnType<typeof batch>): Promise<unknown> =>
  Promise.all([training.forwardBackward({ data, loss_fn: "cross_entropy" }), training.optimStep({})]);
const [small, large] = [batch(0, 8), batch(0, 2 ** 21 / DATUM_TOKENS)];

const times = {
  "A new client's first sample": firstSample,
  "A step of 16,000 tokens": await time(() => step(small)),
  "A step of two million tokens": await time(() => step(large)),
};
await service.close();
console.log(JSON.stringify(times));
