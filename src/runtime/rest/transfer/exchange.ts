import { abortable, withSignals } from "../../core/abort.js";
import { clock } from "../../core/clock.js";
import { hasStatus, messageOf, TinkerError, type TinkerErrorDetails } from "../../core/errors.js";
import { MAX_REDIRECTS, redirectOf, retryAfterMs } from "../../core/headers.js";
import { isTransient, rootCause, serverWords } from "../../http/failure.js";
import type { Transport } from "../../http/transport.js";
import { quoted, refused } from "./names.js";
import { type Incoming, type Outgoing, send } from "./send.js";

/** One file's journey. */
export interface Transfer {
  transport: Transport;
  signal: AbortSignal;
  method: Outgoing["method"];
  /** What the file is called in errors and events, which never show a signed URL. */
  name: string;
}

export function signedUrl(text: string, name: string, from?: URL): URL {
  const url = URL.canParse(text, from?.href) ? new URL(text, from) : undefined;
  const refuse = (why: string): Error => refused(`The URL for ${quoted(name)} ${why}.`);
  if (!url || !/^https?:$/.test(url.protocol)) throw refuse("is not an HTTP URL");
  if (url.username || url.password) throw refuse("holds a user or a password");
  if (from?.protocol === "https:" && url.protocol === "http:") throw refuse("leads from HTTPS to plain HTTP");
  return url;
}

/** How stores answer to a signature that has run out: 400 is Google's way, and 403 Amazon's. */
export const mayHaveExpired = (error: unknown): boolean => hasStatus(error, 400, 401, 403, 410);

export function transferError({ method, name }: Transfer, problem: string, details: TinkerErrorDetails): TinkerError {
  const message = `The ${method === "GET" ? "download" : "upload"} of ${quoted(name)} ${problem}`;
  return new TinkerError(message, { method, ...details });
}

/**
 * Makes one attempt, and gives the reply whatever its status. It fails when nothing has moved for `attemptTimeoutMs`.
 * `read` gets a body whose faults are `TinkerError`s, and has ended before this does.
 */
export async function exchange<T>(
  transfer: Transfer,
  request: Pick<Outgoing, "url" | "headers" | "body">,
  read: (reply: Incoming) => Promise<T>,
): Promise<T> {
  const { config } = transfer.transport;
  const end = new AbortController();
  let { url } = request;
  let movedAt = clock.now();
  let cancel = (): void => {};
  const watch = (): void => {
    const leftMs = movedAt + config.attemptTimeoutMs - clock.now();
    const problem = `stood still for ${config.attemptTimeoutMs} ms. Check the network, or raise attemptTimeoutMs.`;
    if (leftMs > 0) cancel = clock.after(leftMs, watch);
    else end.abort(transferError(transfer, problem, { code: "timeout" }));
  };
  return withSignals([transfer.signal, end.signal], async (signal) => {
    const broken = (cause: unknown): never => {
      signal.throwIfAborted();
      throw cause instanceof TinkerError ? cause : connectionFault(transfer, url, cause);
    };
    async function* watched(chunks: Incoming["body"]): AsyncGenerator<Uint8Array> {
      const iterator = chunks[Symbol.asyncIterator]();
      for (;;) {
        // A given fetch may not heed the signal.
        const { done, value } = await abortable(iterator.next(), signal).catch(broken);
        if (done) return;
        movedAt = clock.now();
        yield value;
      }
    }
    watch();
    try {
      const { method } = transfer;
      const body = request.body && watched(request.body);
      for (let hops = 0; ; hops++) {
        const reply = await abortable(send(config, { ...request, method, url, body, signal }), signal).catch(broken);
        const location = redirectOf(reply);
        if (body || location === undefined) {
          return await read({ ...reply, body: watched(reply.body) });
        }
        if (hops === MAX_REDIRECTS) throw refused(`The URL for ${quoted(transfer.name)} redirects without end.`);
        url = signedUrl(location, transfer.name, url);
      }
    } finally {
      cancel();
      end.abort();
    }
  });
}

/** The cause is not kept, and URLs are cut from its words, because a `fetch` may put the signed URL in either. */
function connectionFault(transfer: Transfer, url: URL, cause: unknown): TinkerError {
  const root = rootCause(cause);
  if (root instanceof TinkerError) return root;
  const words = serverWords(messageOf(root).replace(/\S*(:\/\/|\?)\S+/g, "the URL"));
  const problem = `lost its connection to ${url.origin}: ${words} Check the network and any proxy.`;
  return transferError(transfer, problem, { code: "connection" });
}

function remedyFor({ method }: Transfer, status: number): string {
  if (isTransient(status)) return "Try again later.";
  if (method === "GET") return "Check that the checkpoint or session is still there.";
  return status === 413 ? "The file is larger than the server takes." : "Try again, or check any proxy.";
}

/** Stores repeat the signature in their error bodies, so only the name of the error is taken from one. */
export async function statusFault(transfer: Transfer, { status, headers, body }: Incoming): Promise<TinkerError> {
  let code = "";
  try {
    for await (const chunk of body) {
      code = /<Code>(\w{1,60})</.exec(Buffer.from(chunk).toString())?.[1] ?? "";
      break;
    }
  } catch {
    // The status is the failure to report. A body that breaks off only costs the name of the error.
  }
  const remedy = remedyFor(transfer, status);
  return transferError(transfer, `failed with status ${status}${code && ` (${code})`} from the file store. ${remedy}`, {
    code: "api_status",
    category: "server",
    status,
    retryAfterMs: retryAfterMs(headers, clock.date()),
  });
}
