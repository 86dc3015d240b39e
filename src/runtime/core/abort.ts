const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function notify(this: AbortSignal): void {
  for (const callback of watchers.get(this) ?? []) callback();
}

/**
 * Calls back when the signal aborts in the future, and returns the function that stops watching. All watchers of a signal
 * share one listener, because Node warns above ten listeners and takes linear time to add each.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal) return () => {};
  const callbacks = watchers.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    watchers.set(signal, callbacks);
    signal.addEventListener("abort", notify);
  }
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener("abort", notify);
  };
}

/** Runs a task under a signal that aborts with any of those given. `AbortSignal.any` leaks on long-lived signals. */
export async function withSignals<T>(
  signals: readonly (AbortSignal | undefined)[],
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const sources = signals.filter((signal) => signal !== undefined);
  for (const source of sources) source.throwIfAborted();
  const used: Link[] = [];
  // Long-lived signals come last. Linking from the right lets calls with different signals share the links between those.
  let signal = sources.pop() ?? new AbortController().signal;
  for (const source of sources.reverse()) {
    const link = linkOf(source, signal);
    link.users++;
    used.push(link);
    signal = link.signal;
  }
  try {
    return await task(signal);
  } finally {
    for (const link of used) if (--link.users === 0) link.remove();
  }
}

/** A signal that aborts with either of two. A controller is costly, so all tasks under the same two share one. */
interface Link {
  signal: AbortSignal;
  users: number;
  remove(): void;
}

const links = new WeakMap<AbortSignal, Map<AbortSignal, Link>>();

function linkOf(first: AbortSignal, second: AbortSignal): Link {
  const partners = links.get(first) ?? new Map<AbortSignal, Link>();
  const known = partners.get(second);
  if (known) return known;
  const controller = new AbortController();
  const stops = [first, second].map((source) => onAbort(source, () => controller.abort(source.reason)));
  const remove = (): void => {
    partners.delete(second);
    for (const stop of stops) stop();
  };
  const link = { signal: controller.signal, users: 0, remove };
  links.set(first, partners.set(second, link));
  return link;
}

/** Stops waiting for a promise when the signal aborts. The work itself continues. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    const stop = onAbort(signal, () => reject(signal.reason));
    promise.finally(stop).then(resolve, reject);
  });
}

/** An abort controller that gets a new signal after each abort, so that only current watchers are affected. */
export class ResettableAbort {
  #controller = new AbortController();

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  abort(reason: unknown): void {
    const previous = this.#controller;
    this.#controller = new AbortController();
    previous.abort(reason);
  }
}
