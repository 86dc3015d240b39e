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
export async function withSignals<T>(signals: Signals, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const link = linkSignals(signals);
  try {
    return await task(link.signal);
  } finally {
    link.release();
  }
}

type Signals = readonly (AbortSignal | undefined)[];

/** What `withSignals` does, for a caller that releases the link itself. It throws if a signal has already aborted. */
export function linkSignals(signals: Signals): Link {
  signals.find(isAborted)?.throwIfAborted();
  let link: Link | undefined;
  // Long-lived signals come last. Linking from the right lets calls with different signals share the links between those.
  for (let i = signals.length - 1; i >= 0; i--) {
    const source = signals[i];
    if (source) link = link ? link.with(source) : rootOf(source);
  }
  return (link ?? new Link(new AbortController().signal)).retain();
}

const isAborted = (signal: AbortSignal | undefined): boolean => signal?.aborted === true;

/** A signal that aborts with any of several. A controller is costly, so all tasks under the same signals share one. */
class Link {
  readonly #children = new Map<AbortSignal, Link>();
  #users = 0;

  constructor(
    readonly signal: AbortSignal,
    private readonly onUnused?: () => void,
  ) {}

  /** The link that also aborts with `source`. */
  with(source: AbortSignal): Link {
    return this.#children.get(source) ?? this.#addChild(source);
  }

  retain(): this {
    this.#users++;
    return this;
  }

  release(): void {
    if (--this.#users === 0) this.onUnused?.();
  }

  #addChild(source: AbortSignal): Link {
    const controller = new AbortController();
    const stops = [source, this.retain().signal].map((signal) =>
      onAbort(signal, () => controller.abort(signal.reason)),
    );
    const child = new Link(controller.signal, () => {
      this.#children.delete(source);
      for (const stop of stops) stop();
      this.release();
    });
    this.#children.set(source, child);
    return child;
  }
}

const roots = new WeakMap<AbortSignal, Link>();

function rootOf(signal: AbortSignal): Link {
  let root = roots.get(signal);
  if (!root) {
    root = new Link(signal);
    roots.set(signal, root);
  }
  return root;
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
