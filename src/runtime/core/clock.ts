import { onAbort, withSignals } from "./abort.js";

/** Node fires a longer timer immediately. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** All waiting goes through this object, so a test that replaces its methods controls time. */
export const clock = {
  /** Milliseconds that only move forward, for durations. */
  now: (): number => performance.now(),
  /** Milliseconds since 1970, for comparing with dates from elsewhere. */
  date: (): number => Date.now(),
  /** Returns the function that cancels. No timer keeps the process alive: `holdProcess` alone does that. */
  after(ms: number, callback: () => void): () => void {
    // Node counts whole milliseconds, so without the extra one a timer can be early.
    const timer = setTimeout(callback, Math.min(Math.ceil(ms) + 1, LONGEST_TIMER_MS)).unref();
    return () => clearTimeout(timer);
  },
};

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stop = onAbort(signal, () => {
      cancel();
      stop();
      reject(signal?.reason);
    });
    const cancel = clock.after(ms, () => {
      stop();
      resolve();
    });
  });
}

/** Runs a task under a signal that aborts after `ms`, or with the given signal. */
export function withTimeout<T>(
  ms: number,
  task: (signal: AbortSignal) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const limit = new AbortController();
  const cancel = clock.after(ms, () => limit.abort(new Error(`There was no reply within ${ms / 1000} s.`)));
  return withSignals([limit.signal, signal], task).finally(cancel);
}

/** Calls back with 1, 2, 3 and so on, once every period. Returns the function that stops it. */
export function repeatEvery(periodMs: number, callback: (count: number) => void): () => void {
  const tick = (count: number) => (): void => {
    cancel = clock.after(periodMs, tick(count + 1));
    callback(count);
  };
  let cancel = clock.after(periodMs, tick(1));
  return () => cancel();
}
