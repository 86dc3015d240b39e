import { messageOf } from "./errors.js";

let holders = 0;
let port: MessagePort | undefined;

type MessagePort = InstanceType<typeof MessageChannel>["port1"];

/**
 * Keeps the process alive until `release`. Timers and sockets never do, so a script runs while one of the user's calls
 * is pending and exits when none is, regardless of background work.
 */
export function hold(): void {
  // A port and not a timer, which a user's fake timers would take over.
  port ??= new MessageChannel().port1;
  if (holders++ === 0) port.ref();
}

export function release(): void {
  if (--holders === 0) port?.unref();
}

export async function holdProcess<T>(task: () => Promise<T>): Promise<T> {
  hold();
  try {
    return await task();
  } finally {
    release();
  }
}

export const isProcessHeld = (): boolean => holders > 0;

/** Shares one run of a task between its callers. A failure is not remembered, so the next caller tries again. */
export function once<T>(task: () => Promise<T>): () => Promise<T> {
  let run: Promise<T> | undefined;
  return () => {
    run ??= task().catch((error: unknown) => {
      run = undefined;
      throw error;
    });
    return run;
  };
}

/**
 * Calls a user's listener, whose error must not reach the work that it observes. The first error of each listener is
 * a process warning, because the listener may be the logger itself. It returns a promise if the listener is async.
 */
export function callListener<Event>(
  listener: ((event: Event) => unknown) | undefined,
  event: Event,
  name: string,
): Promise<void> | undefined {
  if (!listener) return undefined;
  const report = (error: unknown): void => {
    if (!failedListeners.has(listener))
      process.emitWarning(`${name} threw, and the work continues: ${messageOf(error)}`, "TinkerWarning");
    failedListeners.add(listener);
  };
  try {
    const result = listener(event);
    return typeof (result as PromiseLike<unknown>)?.then === "function"
      ? Promise.resolve(result).then(() => {}, report)
      : undefined;
  } catch (error) {
    return void report(error);
  }
}

const failedListeners = new WeakSet<object>();
