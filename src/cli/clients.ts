import type { CallOptions, ClientOptions, RestClient } from "../index.js";
import type { Context } from "./context.js";

/** Lends a client to a task. `call` carries the signal of Ctrl-C. */
export async function withRest<T>(
  context: Context,
  task: (rest: RestClient, call: CallOptions) => Promise<T>,
  options?: ClientOptions,
): Promise<T> {
  const { RestClient } = await import("../index.js");
  const rest = new RestClient({ ...context.clientOptions, ...options });
  return task(rest, { signal: context.io.signal }).finally(() => rest.close());
}
