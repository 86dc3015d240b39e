import type { PoolName, Schema } from "../../generated/client.js";
import { DEFAULT_BASE_URL, PROTOCOL_VERSION } from "../../generated/operations.js";
import { misconfigured } from "../errors.js";
import { lowerCaseHeaders } from "../headers.js";
import type { Middleware } from "../http/call.js";
import { findMismatch } from "../schema.js";
import { type CredentialSource, findCredential } from "./credential.js";
import { type Logger, POOL_SIZES, type ServiceClientOptions } from "./options.js";
import { type ProxyRule, readProxyRule } from "./proxy.js";

/** Settings with every default filled in. It holds credentials, so clients keep it in private fields. */
export type Config = Readonly<{
  baseUrl: string;
  credential: CredentialSource;
  headers: Readonly<Record<string, string>>;
  attemptTimeoutMs: number;
  maxRetries: number;
  /** False if the user has set `maxRetries`, which then limits the retries of a busy server too. */
  waitsWhileBusy: boolean;
  outageMs: number;
  maxReplyBytes: number;
  pools: Readonly<Record<PoolName, number>>;
  proxyFor: ProxyRule;
  middleware: readonly Middleware[];
  fetch: ServiceClientOptions["fetch"];
  logger: Logger;
  userMetadata: Readonly<Record<string, string>>;
  telemetry: boolean;
  protocolVersion: string;
  projectId: string | undefined;
  displayName: string | undefined;
  tags: readonly string[];
  encoding: "auto" | "protobuf" | "json";
}>;

export function resolveConfig(options: ServiceClientOptions, allowed: Record<string, Schema>): Config {
  checkOptions(options, allowed);
  const env = { ...process.env };
  const baseUrl = checkBaseUrl(options.baseUrl?.trim() || env.TINKER_BASE_URL?.trim() || DEFAULT_BASE_URL);
  const proxyFor = readProxyRule(env);
  // Bun and Deno replace undici, or the sockets under it, with versions of their own that the pools cannot use.
  const fetch = options.fetch ?? (process.versions.bun || process.versions.deno ? globalThis.fetch : undefined);
  if (!fetch) proxyFor(new URL(baseUrl));
  const cloudflare = {
    "cf-access-client-id": env.CLOUDFLARE_ACCESS_CLIENT_ID?.trim() || undefined,
    "cf-access-client-secret": env.CLOUDFLARE_ACCESS_CLIENT_SECRET?.trim() || undefined,
  };
  const pools = Object.entries(options.pools ?? {}).filter(([, size]) => size !== undefined);
  return Object.freeze({
    baseUrl,
    credential: findCredential(options, env),
    headers: lowerCaseHeaders({ ...cloudflare, ...options.headers }, misconfigured),
    attemptTimeoutMs: options.attemptTimeoutMs ?? 120_000,
    maxRetries: options.maxRetries ?? 2,
    waitsWhileBusy: options.maxRetries === undefined,
    outageMs: options.outageMs ?? 600_000,
    maxReplyBytes: options.maxReplyBytes ?? 256 * 2 ** 20,
    pools: { ...POOL_SIZES, ...Object.fromEntries(pools) },
    proxyFor,
    middleware: [...(options.middleware ?? [])],
    fetch,
    logger: options.logger ?? stderrLogger(env.TINKER_LOG === "debug"),
    userMetadata: Object.freeze({ ...options.userMetadata }),
    telemetry: options.telemetry ?? /^\s*(1|true|yes|on)\s*$/i.test(env.TINKER_TELEMETRY ?? ""),
    protocolVersion: options.protocolVersion ?? (env.TINKEX_PROTOCOL_VERSION?.trim() || PROTOCOL_VERSION),
    projectId: options.projectId || env.TINKER_PROJECT_ID || undefined,
    displayName: options.displayName,
    tags: [...new Set(options.tags ?? env.TINKER_TAGS?.split(",").filter(Boolean))],
    encoding: options.encoding ?? "auto",
  });
}

function checkOptions(options: ServiceClientOptions, properties: Record<string, Schema>): void {
  const found = findMismatch({ type: ["object"], properties }, options, "request");
  if (found) throw misconfigured(`options${found.at} ${found.problem}.`);
  const { fetch, logger, middleware = [] } = options;
  if (fetch !== undefined && typeof fetch !== "function") throw misconfigured("options.fetch has to be a function.");
  if (logger !== undefined && typeof logger?.warn !== "function") {
    throw misconfigured("options.logger has to have a warn method, as console does.");
  }
  if (middleware.some((layer) => typeof layer !== "function")) {
    throw misconfigured("options.middleware has to hold functions of the form (next) => (call) => next(call).");
  }
}

function checkBaseUrl(text: string): string {
  const name = "The base URL (baseUrl or TINKER_BASE_URL)";
  // What is not shaped like a host is not repeated: it may be a key in the wrong place.
  if (!/^https?:\/\//i.test(text)) {
    const host = /^(localhost|[\w-]+\.[\w.-]+|\[[\da-f:]+\]|[\w-]+(?=:))(:\d+)?(\/[\w./-]*)?$/i.test(text) ? text : "";
    const scheme = /^(localhost|127\.|\[::1\])/i.test(host) ? "http" : "https";
    throw misconfigured(`${name} has to begin with https:// or http://, as in ${scheme}://${host || "example.com"}`);
  }
  if (!URL.canParse(text)) throw misconfigured(`${name} is not a valid URL. Write it as https://example.com/prefix`);
  const url = new URL(text);
  if (url.username || url.password || url.search || url.hash) {
    throw misconfigured(`${name} may not hold a user, a password, a query or a fragment. Use apiKey or headers.`);
  }
  // Every route begins with this, and people copy it along.
  return url.origin + url.pathname.replace(/\/+$/, "").replace(/\/api\/v1$/, "");
}

function stderrLogger(debug: boolean): Logger {
  const write = (message: string): void => console.warn(`tinkex: ${message}`);
  return debug ? { warn: write, info: write, debug: write } : { warn: write, info: write };
}
