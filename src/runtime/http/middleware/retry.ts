import { sleep } from "../../core/clock.js";
import { TinkerError } from "../../core/errors.js";
import type { Events } from "../../core/events.js";
import type { Call, Context, Fault, Handler, Reply, Result } from "../call.js";
import { isTransient, statusError } from "../failure.js";
import { decode } from "./decode.js";

interface Attempt {
  /** Undefined if there was no reply. */
  result: Result | undefined;
  fault: Fault | undefined;
}

/** Repeats a call for as long as its policy allows. It decodes each reply, because an unreadable one is retried too. */
export const retry =
  (next: Handler<Reply>, events: Events): Handler =>
  async (call, context) => {
    const { policy } = context;
    // Every attempt has the same bytes and idempotency key. Anything else would count as a second training step.
    const decide = async (): Promise<Attempt & { delayMs: number | undefined }> => {
      const { result, fault } = await attempt(next, call, context);
      if (!fault) policy.onSuccess?.();
      return { result, fault, delayMs: fault && policy.delayAfter(fault) };
    };
    for (;;) {
      const { result, fault, delayMs } = await (policy.admit?.(decide, call.signal) ?? decide());
      if (!fault || delayMs === undefined) {
        if (result) return result;
        throw fault?.error;
      }
      events.emit("retry", { ...context.event, attempt: context.attempts, delayMs, error: fault.error });
      events.log("debug", `Retrying in ${Math.round(delayMs)} ms. ${fault.error.message}`);
      await sleep(delayMs, call.signal);
    }
  };

/** Sends a call once, and classifies the outcome. */
async function attempt(next: Handler<Reply>, call: Call, context: Context): Promise<Attempt> {
  call.signal.throwIfAborted();
  context.attempts++;
  let reply: Reply;
  try {
    reply = await next(call, context);
  } catch (error) {
    call.signal.throwIfAborted();
    if (!(error instanceof TinkerError)) throw error;
    return { result: undefined, fault: { error, retryable: isRetryable(error), busy: isBusy(error, context) } };
  }
  const result = decode(reply, context);
  const shouldRetry = reply.headers["x-should-retry"]?.trim().toLowerCase();
  const error = result.error ?? (shouldRetry === "true" && !context.polling ? statusError(reply, context) : undefined);
  if (!error) return { result, fault: undefined };
  const retryable = shouldRetry === "true" || (shouldRetry !== "false" && isRetryable(error));
  return { result, fault: { error, retryable, busy: isBusy(error, context) } };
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

/** In this layer, an `invalid_response` with a status is a body that could not be parsed, as when it was cut short. */
export const isRetryable = ({ code, status }: TinkerError): boolean =>
  code === "connection" ||
  code === "timeout" ||
  (status !== undefined && (code === "invalid_response" || isTransient(status)));

/** The server answered, and trying again would not change its answer. */
export const isRefusal = (error: unknown): boolean =>
  error instanceof TinkerError && error.code === "api_status" && !isRetryable(error);
