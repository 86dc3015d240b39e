// The only two uses of undici's internals. Each is checked at load, so any release in the supported range works.
import type { Client } from "undici";
import { once } from "../../core/async.js";

export interface Undici {
  Client: typeof Client;
  /** The limit on concurrent streams that an HTTP/2 server has announced, or undefined if it cannot be read. */
  streamLimitOf(client: Client): number | undefined;
}

const PROBE_LIMIT = 37;

export const loadUndici = once(async (): Promise<Undici> => {
  const Client = (await importClientOnly()) ?? (await import("undici")).Client;
  // Requests beyond the server's limit wait inside Node while their time runs out, and undici keeps that limit in a
  // private field. It starts at the value of this public option, which identifies it. The probe never connects.
  const probe = new Client("http://127.0.0.1", { maxConcurrentStreams: PROBE_LIMIT });
  const key = Object.getOwnPropertySymbols(probe).find(
    (symbol) => /concurrent streams/.test(String(symbol)) && Reflect.get(probe, symbol) === PROBE_LIMIT,
  );
  return { Client, streamLimitOf: (client) => key && Reflect.get(client, key) };
});

/** The package's index also loads fetch, WebSocket, caches and mocks, which takes more than twice as long. */
async function importClientOnly(): Promise<typeof Client | undefined> {
  try {
    // @ts-expect-error: undici has no types for its internal files.
    const { default: loaded } = await import("undici/lib/dispatcher/client.js");
    return typeof loaded.prototype.dispatch === "function" && "pipelining" in loaded.prototype ? loaded : undefined;
  } catch {
    // The file has moved or changed, so the caller uses the public export.
    return undefined;
  }
}
