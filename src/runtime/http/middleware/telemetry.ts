import { clock } from "../../core/clock.js";
import { TinkerError } from "../../core/errors.js";
import type { Events } from "../../core/events.js";
import type { Layer } from "../call.js";

export const telemetry =
  (events: Events): Layer =>
  (next) =>
  (call, context) => {
    const start = clock.now();
    const outcome = () => ({ ...context.event, durationMs: clock.now() - start, attempts: context.attempts });
    // Most programs do not listen, and making the events is a good part of a request's cost.
    if (events.hasListeners("request:start")) events.emit("request:start", { ...context.event });
    return next(call, context).then(
      (reply) => {
        if (events.hasListeners("request:stop"))
          events.emit("request:stop", { ...outcome(), result: "ok", status: reply.status });
        return reply;
      },
      (error: unknown) => {
        if (error instanceof TinkerError) {
          events.emit("request:stop", { ...outcome(), result: "error", status: error.status, error });
        } else {
          events.emit("request:exception", { ...outcome(), result: "error", error });
        }
        throw error;
      },
    );
  };
