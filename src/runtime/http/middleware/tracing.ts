import { createRequire } from "node:module";
import type * as OpenTelemetry from "@opentelemetry/api";
import { VERSION } from "../../core/config.js";
import { shareableMessage, TinkerError } from "../../core/errors.js";
import { portOf } from "../../core/proxy.js";
import type { Layer } from "../call.js";

/** Where the API keeps what a program has registered. Without that, spans would go nowhere, so it is not even loaded. */
const REGISTRY = Symbol.for("opentelemetry.js.api.1");

let loaded: typeof OpenTelemetry | null | undefined;

/** It is required and not imported, since a call that waited for it could be overtaken. */
function openTelemetry(): typeof OpenTelemetry | undefined {
  if (loaded === undefined && REGISTRY in globalThis) {
    try {
      loaded = createRequire(import.meta.url)("@opentelemetry/api");
    } catch {
      // It is an optional peer, and the copy that was registered may be out of this package's reach.
      loaded = null;
    }
  }
  return loaded ?? undefined;
}

/** Runs a task in a span, if the program traces. The task begins at once, so calls keep their order. */
export function inSpan<T>(
  name: string,
  options: OpenTelemetry.SpanOptions,
  task: (span?: OpenTelemetry.Span) => Promise<T>,
): Promise<T> {
  const api = openTelemetry();
  if (!api) return task();
  const { trace, SpanStatusCode } = api;
  return trace.getTracer("tinkex", VERSION).startActiveSpan(name, options, async (span) => {
    try {
      return await task(span);
    } catch (error) {
      // Only our own messages are known to be free of credentials.
      const ours = error instanceof TinkerError;
      span.setAttribute("error.type", ours ? error.code : error instanceof Error ? error.name : "_OTHER");
      span.setStatus({ code: SpanStatusCode.ERROR, ...(ours && { message: shareableMessage(error) }) });
      throw error;
    } finally {
      span.end();
    }
  });
}

/** Gives each request a span that covers its retries, and tells the server of it. */
export const tracing: Layer = (next) => (call, context) => {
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
      const reply = await next({ ...call, headers: { ...headers, ...call.headers } }, context);
      status = reply.status;
      return reply;
    } catch (error) {
      if (error instanceof TinkerError) status = error.status;
      throw error;
    } finally {
      const resends = context.attempts > 1 ? context.attempts - 1 : undefined;
      span?.setAttributes({ "http.response.status_code": status, "http.request.resend_count": resends });
    }
  });
};
