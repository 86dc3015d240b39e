import { startLocalServer } from "tinkex/local";
import { expect, test, vi } from "vitest";
import { failure, localService, serviceFor } from "../support/clients.js";
import { scratch } from "../support/scratch.js";
import { TINY } from "./support.js";

const disk = vi.hoisted(() => ({ failing: undefined }));
vi.mock("node:fs", async (original) => {
  const real = await original();
  function fsyncSync(descriptor) {
    if (disk.failing && real.fstatSync(descriptor).ino === real.statSync(disk.failing).ino)
      throw Object.assign(new Error("EIO: i/o error, fsync"), { code: "EIO", syscall: "fsync" });
    real.fsyncSync(descriptor);
  }
  return { ...real, fsyncSync };
});

test.skipIf(process.platform === "win32")("a flush that fails after the index is replaced loses nothing", async () => {
  const directory = scratch();
  const { server, service } = await localService({ directory });
  const training = await service.createLoraTrainingClient(TINY);
  const { path } = await training.saveState({ name: "a" });
  disk.failing = directory;
  expect((await failure(training.saveState({ name: "b" }))).message).toContain("EIO");
  disk.failing = undefined;
  await server.close();

  await using again = await startLocalServer({ directory });
  const resumed = await serviceFor(again).service.createTrainingClientFromState({ path, optimizer: true });
  expect((await resumed.getInfo()).lora_rank).toBe(TINY.rank);
});
