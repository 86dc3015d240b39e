import zlib from "node:zlib";
import { expect, test } from "vitest";
import { datum, localService } from "../support/clients.js";

test.each([true, false])(
  "training data is compressed if the runtime has zstd and the server asks (%s)",
  async (asks) => {
    const calls = [];
    const middleware = [(next) => (call) => calls.push(call) && next(call)];
    const faults = ({ operation, count }) =>
      operation === "forwardBackward" && count === 1 ? { drop: "after" } : undefined;
    const { service, events } = await localService({ config: { proto_compress_fwdbwd: asks }, faults }, { middleware });
    const training = await service.createLoraTrainingClient({ base_model: "tinkex/tiny", rank: 1 });
    const { loss_fn_outputs } = await training.forward({
      data: Array(10).fill(datum(1, 50)),
      loss_fn: "cross_entropy",
    });
    expect(loss_fn_outputs.map(({ logprobs }) => logprobs.data.length)).toEqual(Array(10).fill(50));

    expect(events.retry.map(({ operation }) => operation)).toEqual(["forwardBackward"]);

    const { headers, body } = calls.find(({ operation }) => operation === "forwardBackward");
    const expected = asks && "zstdCompress" in zlib;
    expect([headers["content-encoding"], body.length < 1000]).toEqual([expected ? "zstd" : undefined, expected]);
  },
);
