/** A promise that never counts as an unhandled rejection, and knows whether anybody has asked for its outcome. */
export class WatchedPromise<T> extends Promise<T> {
  observed = false;

  /** What is chained on it is an ordinary promise again. */
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  static of<T>(source: Promise<T>): WatchedPromise<T> {
    const watched = new WatchedPromise<T>((resolve) => resolve(source));
    // The owner checks `observed`, and logs a failure that nobody has asked for.
    Promise.prototype.then.call(watched, undefined, () => {});
    return watched;
  }

  // biome-ignore lint/suspicious/noThenProperty: `await` calls this on a subclass, which is how it is noticed.
  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.observed = true;
    return super.then(onValue, onError);
  }
}
