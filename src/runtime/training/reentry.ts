import { AsyncLocalStorage } from "node:async_hooks";

interface Frame {
  /** Undefined once the callback has ended, as work that it began may outlast it. */
  owner: object | undefined;
}

// A flag would not do: while an async callback waits, the rest of the program may rightly call the same client.
const frames = new AsyncLocalStorage<readonly Frame[]>();
let running = 0;

/** Runs a user's callback, so that `isInside(owner)` holds for its code alone. */
export async function runInside<T>(owner: object, callback: () => Promise<T>): Promise<T> {
  const frame: Frame = { owner };
  running++;
  try {
    return await frames.run([...(frames.getStore() ?? []), frame], callback);
  } finally {
    frame.owner = undefined;
    // While it is on, the storage slows every promise of the process.
    if (--running === 0) frames.disable();
  }
}

export const isInside = (owner: object): boolean => frames.getStore()?.some((frame) => frame.owner === owner) ?? false;
