import type { CallOptions, ClientOptions, RestClient, ServiceClient } from "../index.js";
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

/** The same for a client with a session, which is told how the task ended. */
export async function withService<T>(
  context: Context,
  task: (service: ServiceClient) => Promise<T>,
  options?: ClientOptions,
): Promise<T> {
  const { ServiceClient } = await import("../index.js");
  const service = new ServiceClient({ ...context.clientOptions, ...options });
  let status: "success" | "errored" = "errored";
  try {
    const result = await task(service);
    status = "success";
    return result;
  } finally {
    await service.close({ status: context.io.signal.aborted ? "interrupted" : status, abandon: true });
  }
}
