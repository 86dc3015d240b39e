import { abortable, withSignals } from "../async/abort.js";
import { clock } from "../async/clock.js";
import type { ClientOptions } from "../config/options.js";
import type { Call, Handler, Reply } from "./call.js";
import { connectionError, timeoutError, tooLargeError } from "./failure.js";

type Fetch = NonNullable<ClientOptions["fetch"]>;

/** Sends through a given `fetch`, in place of the pools. */
export const sendByFetch =
  (fetch: Fetch, maxReplyBytes: number): Handler =>
  async (call, context) => {
    const limit = new AbortController();
    const cancel = clock.after(context.attemptTimeoutMs, () => limit.abort(timeoutError(context)));
    const tooLarge = (): void => limit.abort(tooLargeError(context, maxReplyBytes));
    try {
      return await withSignals([call.signal, limit.signal], (signal) =>
        abortable(exchange(fetch, { ...call, signal }, maxReplyBytes, tooLarge), signal),
      );
    } catch (error) {
      call.signal.throwIfAborted();
      limit.signal.throwIfAborted();
      throw connectionError(error, call.url, context);
    } finally {
      cancel();
    }
  };

async function exchange(fetch: Fetch, call: Call, maxBytes: number, tooLarge: () => void): Promise<Reply> {
  const { url, method, headers, body = null, signal } = call;
  const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
  if (Number(response.headers.get("content-length")) > maxBytes) tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > maxBytes) tooLarge();
    signal.throwIfAborted();
    chunks.push(chunk);
  }
  return { status: response.status, headers: Object.fromEntries(response.headers), body: Buffer.concat(chunks) };
}
