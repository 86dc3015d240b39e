import type { HeapProfiler } from "node:inspector";
import { peakMb } from "../peak.js";
import { batch, type Side, STEPS, sampleParams } from "./inputs.js";

export interface Measurement {
  cpuMs: number;
  peakMb: number;
  /** The peak so far when the first sample has its result. */
  waitingMb: number;
  stallMs: number;
  /** Bytes allocated on the JavaScript heap, garbage included. It is 0 unless COUNT_ALLOCATIONS is set. */
  allocatedBytes: number;
}

/** Starts the sampling heap profiler, and returns the function that reads its total. */
async function countAllocations(): Promise<() => Promise<number>> {
  const session = new (await import("node:inspector/promises")).Session();
  session.connect();
  const options = {
    samplingInterval: 8192,
    includeObjectsCollectedByMajorGC: true,
    includeObjectsCollectedByMinorGC: true,
  };
  await session.post("HeapProfiler.startSampling", options);
  const total = ({ selfSize, children }: HeapProfiler.SamplingHeapProfileNode): number =>
    children.reduce((sum, child) => sum + total(child), selfSize);
  return async () => total((await session.post("HeapProfiler.stopSampling")).profile.head);
}

/** Does the work that the command line names, and prints what it took. Results are dropped as they come. */
export async function work(connect: (baseUrl: string, trains: boolean) => Promise<Side>): Promise<void> {
  const [baseUrl = "", kind, size] = process.argv.slice(2);
  const side = await connect(baseUrl, kind !== "samples");
  const ready = kind === "stall" ? batch(0, Number(size)) : undefined;
  let stallMs = 0;
  let last = performance.now();
  const tick = (): void => {
    stallMs = Math.max(stallMs, performance.now() - last);
    last = performance.now();
  };
  const timer = ready && setInterval(tick, 1);
  let waitingMb = 0;
  const drop = (): void => {
    waitingMb ||= peakMb();
  };
  const allocated = process.env.COUNT_ALLOCATIONS ? await countAllocations() : undefined;
  const before = process.cpuUsage();

  if (ready) await side.step(ready);
  else if (kind === "steps") for (let step = 0; step < STEPS; step++) await side.step(batch(step, Number(size)));
  else await Promise.all(Array.from({ length: Number(size) }, (_, i) => side.sample(sampleParams(i)).then(drop)));

  const { user, system } = process.cpuUsage(before);
  if (timer) tick();
  const result: Measurement = {
    cpuMs: (user + system) / 1000,
    peakMb: peakMb(),
    waitingMb,
    stallMs,
    allocatedBytes: (await allocated?.()) ?? 0,
  };
  process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit());
}
