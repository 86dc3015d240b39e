import { Agent, ProxyAgent, request } from "undici";
import { abortable } from "../../core/abort.js";
import { VERSION } from "../../core/config.js";
import { messageOf, TinkerError } from "../../core/errors.js";
import { MAX_REDIRECTS, redirectOf } from "../../core/headers.js";
import { failure } from "../failure.js";
import type { LoadContext } from "../shared.js";
import type { Settings } from "./settings.js";

/** What every request for one repository's files needs. */
export interface Remote extends LoadContext {
  settings: Settings;
  id: string;
  token: string | undefined;
  maxRetries: number;
}

/** One reply. Its body can be read only until the handler returns. */
export interface HubReply {
  status: number;
  headers: Record<string, string>;
  body: AsyncIterable<Buffer>;
}

/** A reply that points elsewhere. */
export const isRedirect = (reply: HubReply): boolean => redirectOf(reply) !== undefined;

/** A fault that another attempt may not meet. */
export const transient = (message: string, cause?: unknown): TinkerError =>
  failure(message, { category: "unknown", cause });

/** Asks for a file once, and follows redirects for as long as `handle` returns undefined for them. */
export async function requestFile<T>(
  remote: Remote,
  method: "HEAD" | "GET",
  [revision, file]: [string, string],
  handle: (reply: HubReply) => Promise<T | undefined>,
): Promise<T> {
  const { endpoint } = remote.settings;
  if (!/^https?:\/\/[^@?#]+$/i.test(endpoint) || !URL.canParse(endpoint)) {
    throw failure("HF_ENDPOINT must be a URL such as https://huggingface.co, without a password or a query.");
  }
  let url = new URL(`${endpoint}/${remote.id}/resolve/${encodeURIComponent(revision)}/${file}`);
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const [result, location] = await send(
      remote,
      method,
      url,
      async (reply) => [await handle(reply), reply.headers.location ?? ""] as const,
    );
    if (result !== undefined) return result;
    const target = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    if (!target || ![url.protocol, "https:"].includes(target.protocol)) break;
    url = target;
  }
  throw failure(`The redirects for ${file} loop or lead to an unsafe address. Check HF_ENDPOINT.`);
}

async function send<T>(
  { settings, token, signal }: Remote,
  method: "HEAD" | "GET",
  url: URL,
  handle: (reply: HubReply) => Promise<T>,
): Promise<T> {
  const timeout = settings.timeoutMs[method];
  const proxy = settings.proxyFor(url);
  const limits = { connectTimeout: timeout, headersTimeout: timeout, bodyTimeout: timeout };
  // A load makes only a few requests, so each has a connection of its own and none outlives it.
  const dispatcher = proxy
    ? new ProxyAgent({ ...limits, uri: proxy.href, proxyTunnel: url.protocol === "https:" })
    : new Agent(limits);
  // Compression would change the ETag and the length.
  const headers: Record<string, string> = { "accept-encoding": "identity", "user-agent": `tinkex/${VERSION}` };
  if (token && url.origin === new URL(settings.endpoint).origin) headers.authorization = `Bearer ${token}`;
  const exchange = async (): Promise<T> => {
    signal.throwIfAborted();
    const reply = await request(url, { method, headers, dispatcher });
    // Closing the connection under an unread body makes it emit an error.
    reply.body.on("error", () => {});
    const received = Object.fromEntries(Object.entries(reply.headers).map(([name, value]) => [name, String(value)]));
    return handle({ status: reply.statusCode, headers: received, body: reply.body });
  };
  try {
    return await abortable(exchange(), signal);
  } catch (cause) {
    if (cause instanceof TinkerError) throw cause;
    const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
    throw transient(
      `The request to ${url.origin} failed (${reason}). Check the network, any proxy and HF_ENDPOINT, or load the tokenizer from a directory.`,
      cause,
    );
  } finally {
    await dispatcher.destroy();
  }
}
