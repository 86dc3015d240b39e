import { clock } from "../../core/clock.js";
import { TinkerError } from "../../core/errors.js";
import type { Events } from "../../core/events.js";
import type { Handler } from "../call.js";

/** Emits `request:start`, and then `request:stop` or `request:exception`. */
export const telemetry =
  (next: Handler, events: Events): Handler =>
  (call, context) => {
    const start = clock.now();
    const outcome = () => ({ ...context.event, durationMs: clock.now() - start, attempts: context.attempts });
    const emitFailure = (error: unknown): void =>
      error instanceof TinkerError
        ? events.emit("request:stop", { ...outcome(), result: "error", status: error.status, error })
        : events.emit("request:exception", { ...outcome(), result: "error", error });
    // Most programs do not listen, and building the events is a large part of a request's cost.
    if (events.hasListeners("request:start")) events.emit("request:start", { ...context.event });
    return next(call, context).then(
      (result) => {
        if (result.error) emitFailure(result.error);
        else if (events.hasListeners("request:stop"))
          events.emit("request:stop", { ...outcome(), result: "ok", status: result.reply.status });
        return result;
      },
      (error: unknown) => {
        emitFailure(error);
        throw error;
      },
    );
  };
