import { sleep } from "../../core/clock.js";
import { TinkerError } from "../../core/errors.js";
import type { Events } from "../../core/events.js";
import type { Call, Context, Handler, Layer, Reply } from "../call.js";
import { isTransient, statusError } from "../failure.js";
import type { Fault } from "../retry-policy.js";
import { parse } from "./decode.js";

interface Outcome {
  reply?: Reply | undefined;
  fault?: Fault | undefined;
}

export const retry =
  (events: Events): Layer =>
  (next) =>
  async (call, context) => {
    const { policy } = context;
    // Every attempt carries the same bytes and idempotency key: anything else would read as a second training step.
    const decide = async (): Promise<Outcome & { delayMs: number | undefined }> => {
      const { reply, fault } = await attempt(next, call, context);
      if (!fault) policy.onSuccess?.();
      return { reply, fault, delayMs: fault && policy.delayAfter(fault) };
    };
    for (;;) {
      const { reply, fault, delayMs } = await (policy.admit?.(decide, call.signal) ?? decide());
      if (!fault || delayMs === undefined) {
        if (reply) return reply;
        throw fault?.error;
      }
      events.emit("retry", { ...context.event, attempt: context.attempts, delayMs, error: fault.error });
      events.log("debug", `Retrying in ${Math.round(delayMs)} ms. ${fault.error.message}`);
      await sleep(delayMs, call.signal);
    }
  };

/** Sends once, and looks the outcome up in the retry table. */
async function attempt(next: Handler, call: Call, context: Context): Promise<Outcome> {
  call.signal.throwIfAborted();
  context.attempts++;
  let reply: Reply;
  try {
    reply = await next(call, context);
  } catch (error) {
    call.signal.throwIfAborted();
    if (!(error instanceof TinkerError)) throw error;
    return { fault: { error, retryable: isRetryable(error), busy: isBusy(error, context) } };
  }
  const told = reply.headers["x-should-retry"]?.trim().toLowerCase();
  const error =
    parse(reply, context) ?? (told === "true" && !context.polling ? statusError(reply, context) : undefined);
  if (!error) return { reply };
  const retryable = told === "true" || (told !== "false" && isRetryable(error));
  return { reply, fault: { error, retryable, busy: isBusy(error, context) } };
}

/** Operations that store something new each time they run, on a server that ignores the idempotency key. */
const NOT_IDEMPOTENT: readonly string[] = ["copyWeights", "startExternalWeightsUpload"];

/** 408, 429 and 503 show that the request was not carried out. After a gateway's 502, 504 or 52x it may have been. */
export function isBusy(
  { status = 0 }: TinkerError,
  { waitsWhileBusy, operation }: { waitsWhileBusy: boolean; operation: { id: string } },
): boolean {
  const fromGateway = status === 502 || status === 504 || status >= 520;
  return (
    waitsWhileBusy && ([408, 429, 503].includes(status) || (fromGateway && !NOT_IDEMPOTENT.includes(operation.id)))
  );
}

/** An `invalid_response` with a status is, this far in, a body that could not be parsed. */
export const isRetryable = ({ code, status }: TinkerError): boolean =>
  code === "connection" ||
  code === "timeout" ||
  (status !== undefined && (code === "invalid_response" || isTransient(status)));

/** The server answered, and trying again would not change its answer. */
export const isRefusal = (error: unknown): boolean =>
  error instanceof TinkerError && error.code === "api_status" && !isRetryable(error);
