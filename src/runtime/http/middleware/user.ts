import { abortable, onAbort } from "../../core/abort.js";
import { misconfigured } from "../../core/errors.js";
import { lowerCaseHeaders } from "../../core/headers.js";
import { isRecord } from "../../core/validation.js";
import type { Call, Context, Layer, Middleware, Send } from "../call.js";

const CONTEXT = Symbol("context");

/** The user's middleware as one layer. It is composed once, so state in a middleware's closure lasts. */
export const userLayers =
  (middleware: readonly Middleware[]): Layer =>
  (next) => {
    if (middleware.length === 0) return next;
    // The context gets past the user's code on a spread copy, or by the signal of a call built field by field.
    const bySignal = new WeakMap<AbortSignal, Context>();
    const inner: Send = async (call: Call & { [CONTEXT]?: () => Context }) => {
      const context = call[CONTEXT]?.() ?? bySignal.get(call.signal);
      if (!context) throw misconfigured("A middleware must pass on its call, or a copy such as { ...call, headers }.");
      return next({ ...call, headers: lowerCaseHeaders(call.headers, misconfigured) }, context);
    };
    const send = middleware.reduceRight((rest, layer) => layer(rest), inner);

    return async (call, context) => {
      const own = new AbortController();
      const stop = onAbort(call.signal, () => own.abort(call.signal.reason));
      bySignal.set(own.signal, context);
      try {
        const marked = { ...call, signal: own.signal, [CONTEXT]: () => context };
        const reply = await abortable(Promise.resolve(send(marked)), call.signal);
        if (!isRecord(reply) || typeof reply.status !== "number" || !(reply.body instanceof Uint8Array)) {
          throw misconfigured("A middleware must return a reply, { status, headers, body }, with bytes as its body.");
        }
        const headers = Object.entries(reply.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]);
        return { ...reply, headers: Object.fromEntries(headers) };
      } finally {
        stop();
      }
    };
  };
