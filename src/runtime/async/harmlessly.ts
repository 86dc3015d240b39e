/** An observer's fault, thrown or rejected, must not reach the call that it observes. */
export function harmlessly(observe: () => unknown): void {
  try {
    const result = observe();
    if (result instanceof Promise) result.catch(() => {});
  } catch {
    // There is nowhere to report it: the observer may be the logger itself.
  }
}
