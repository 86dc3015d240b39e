import { createRequire } from "node:module";
import type * as OpenTelemetry from "@opentelemetry/api";
import { VERSION } from "../../core/config.js";
import { shareableMessage, TinkerError } from "../../core/errors.js";
import { portOf } from "../../core/proxy.js";
import type { Handler } from "../call.js";

/** The global under which OpenTelemetry keeps registered providers. Without one, the package is not loaded. */
const REGISTRY = Symbol.for("opentelemetry.js.api.1");

let loaded: typeof OpenTelemetry | null | undefined;

/** Loaded synchronously, because a call that waited for an import could be overtaken by a later call. */
function openTelemetry(): typeof OpenTelemetry | undefined {
  if (loaded === undefined && REGISTRY in globalThis) {
    try {
      loaded = createRequire(import.meta.url)("@opentelemetry/api");
    } catch {
      // It is an optional peer, and the copy that was registered may not be resolvable from this package.
      loaded = null;
    }
  }
  return loaded ?? undefined;
}

/** Runs a task in a span, if the program uses tracing. The task begins at once, so calls keep their order. */
export function inSpan<T>(
  name: string,
  options: OpenTelemetry.SpanOptions,
  task: (span?: OpenTelemetry.Span) => Promise<T>,
): Promise<T> {
  const api = openTelemetry();
  if (!api) return task();
  return api.trace.getTracer("tinkex", VERSION).startActiveSpan(name, options, async (span) => {
    try {
      return await task(span);
    } catch (error) {
      recordError(api, span, error);
      throw error;
    } finally {
      span.end();
    }
  });
}

function recordError(api: typeof OpenTelemetry, span: OpenTelemetry.Span, error: unknown): void {
  // Only our own messages are known to be free of credentials.
  const ours = error instanceof TinkerError;
  span.setAttribute("error.type", ours ? error.code : error instanceof Error ? error.name : "_OTHER");
  span.setStatus({ code: api.SpanStatusCode.ERROR, ...(ours && { message: shareableMessage(error) }) });
}

/** Gives each request a span that covers its retries, and sends the span's context to the server. */
export const tracing =
  (next: Handler): Handler =>
  (call, context) => {
    // A heartbeat would add to the trace of whichever call opened the session, for hours.
    const api = context.background ? undefined : openTelemetry();
    if (!api) return next(call, context);
    const { operation, event } = context;
    const server = new URL(event.baseUrl);
    const attributes = {
      "http.request.method": call.method,
      "server.address": server.hostname,
      "server.port": portOf(server),
      "url.full": event.baseUrl + event.path,
      "url.template": operation.path,
    };
    return inSpan(`${call.method} ${operation.path}`, { kind: api.SpanKind.CLIENT, attributes }, async (span) => {
      const headers: Record<string, string> = {};
      api.propagation.inject(api.context.active(), headers);
      let status: number | undefined;
      try {
        const result = await next({ ...call, headers: { ...headers, ...call.headers } }, context);
        status = result.reply.status;
        if (span && result.error) recordError(api, span, result.error);
        return result;
      } catch (error) {
        if (error instanceof TinkerError) status = error.status;
        throw error;
      } finally {
        const resends = context.attempts > 1 ? context.attempts - 1 : undefined;
        span?.setAttributes({ "http.response.status_code": status, "http.request.resend_count": resends });
      }
    });
  };
