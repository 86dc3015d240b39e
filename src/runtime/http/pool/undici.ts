// Loads undici, and holds the only two uses of its internals.
// Each is checked at load, so any release in the supported range works.
import type { Client } from "undici";
import { once } from "../../core/async.js";

export interface Undici {
  Client: typeof Client;
  /** The limit on concurrent streams that an HTTP/2 server has announced, or undefined if it cannot be read. */
  streamLimitOf(client: Client): number | undefined;
}

const PROBE_LIMIT = 37;

export const loadUndici = once(async (): Promise<Undici> => {
  const Client = (await importClientOnly()) ?? (await importFullClient());
  // Requests beyond the server's limit wait inside Node while their time runs out, and undici keeps that limit in a
  // private field. It starts at the value of this public option, which identifies it. The probe never connects.
  const probe = new Client("http://127.0.0.1", { maxConcurrentStreams: PROBE_LIMIT });
  const key = Object.getOwnPropertySymbols(probe).find(
    (symbol) => /concurrent streams/.test(String(symbol)) && Reflect.get(probe, symbol) === PROBE_LIMIT,
  );
  return { Client, streamLimitOf: (client) => key && Reflect.get(client, key) };
});

/** The public `Client`, which also has `request`. The build points "undici" at a copy that is safe to bundle. */
export async function importFullClient(): Promise<typeof Client> {
  return (await importInstalled("#undici"))?.Client ?? (await import("undici")).Client;
}

/** The package's index also loads fetch, WebSocket, caches and mocks, which takes more than twice as long. */
async function importClientOnly(): Promise<typeof Client | undefined> {
  const loaded = (await importInstalled("#undici/client"))?.default;
  return typeof loaded?.prototype?.dispatch === "function" && "pipelining" in loaded.prototype ? loaded : undefined;
}

/**
 * undici's `require` calls fail once esbuild or Vite 7 has bundled them, so the specifier is a variable, which bundlers
 * do not follow. It is one of the "imports" in tinkex's package.json, so a bundle cannot find another version by it.
 */
async function importInstalled(
  specifier: string,
): Promise<Partial<Record<"default" | "Client", typeof Client>> | undefined> {
  try {
    return await import(/* @vite-ignore */ /* webpackIgnore: true */ specifier);
  } catch {
    // This code is in a bundle, or undici's file has moved. The caller has another way to load the client.
    return undefined;
  }
}
