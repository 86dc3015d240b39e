let holders = 0;
let port: MessagePort | undefined;

type MessagePort = InstanceType<typeof MessageChannel>["port1"];

/**
 * Keeps the process alive until `release`. Timers and sockets never do, so a script stays for as long as a user's call
 * is pending and ends when none is, whatever runs in the background.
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

/** An observer's fault, thrown or rejected, must not reach the call that it observes. */
export function harmlessly(observe: () => unknown): void {
  try {
    const result = observe();
    if (result instanceof Promise) result.catch(() => {});
  } catch {
    // There is nowhere to report it: the observer may be the logger itself.
  }
}
