import { abortable, withSignals } from "../core/abort.js";
import type { ClientOptions } from "../core/options.js";
import type { Call, Handler, Reply } from "./call.js";
import { connectionError, tooLargeError } from "./failure.js";
import { TimeLimit } from "./time-limit.js";

type Fetch = NonNullable<ClientOptions["fetch"]>;

/** Sends through a given `fetch`, in place of the pools. */
export const sendByFetch =
  (fetch: Fetch, maxReplyBytes: number): Handler =>
  async (call, context) => {
    const limit = new AbortController();
    const time = new TimeLimit(call.url, context, (error) => limit.abort(error));
    const checkSize = (bytes: number): void => {
      if (bytes > maxReplyBytes) limit.abort(tooLargeError(context, maxReplyBytes));
    };
    try {
      return await withSignals([call.signal, limit.signal], (signal) =>
        abortable(exchange(fetch, { ...call, signal }, time, checkSize), signal),
      );
    } catch (error) {
      call.signal.throwIfAborted();
      limit.signal.throwIfAborted();
      throw connectionError(error, call.url, context);
    } finally {
      time.cancel();
    }
  };

async function exchange(fetch: Fetch, call: Call, time: TimeLimit, checkSize: (bytes: number) => void): Promise<Reply> {
  const { url, method, headers, body = null, signal } = call;
  const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
  checkSize(Number(response.headers.get("content-length")));
  const chunks: Uint8Array[] = [];
  for await (const chunk of response.body ?? []) {
    checkSize(time.receive(chunk.length));
    signal.throwIfAborted();
    chunks.push(chunk);
  }
  return { status: response.status, headers: Object.fromEntries(response.headers), body: Buffer.concat(chunks) };
}
