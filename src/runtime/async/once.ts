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
