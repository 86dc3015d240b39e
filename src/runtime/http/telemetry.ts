import { clock } from "../async/clock.js";
import { TinkerError } from "../errors.js";
import type { Events } from "../events.js";
import type { Layer } from "./call.js";

export const telemetry =
  (events: Events): Layer =>
  (next) =>
  async (call, context) => {
    const start = clock.now();
    const outcome = () => ({ ...context.event, durationMs: clock.now() - start, attempts: context.attempts });
    events.emit("request:start", { ...context.event });
    try {
      const reply = await next(call, context);
      events.emit("request:stop", { ...outcome(), result: "ok", status: reply.status });
      return reply;
    } catch (error) {
      if (error instanceof TinkerError) {
        events.emit("request:stop", { ...outcome(), result: "error", status: error.status, error });
      } else {
        events.emit("request:exception", { ...outcome(), result: "error", error });
      }
      throw error;
    }
  };
