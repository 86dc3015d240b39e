import { clock } from "../../core/clock.js";
import { reword, TinkerError } from "../../core/errors.js";
import { decodeJson } from "../../core/json.js";
import { findMismatch, isRecord } from "../../core/validation.js";
import type { Context, Layer, Reply } from "../call.js";
import { callError, errorData, serverWords, statusError } from "../failure.js";

export const PROTOBUF = "application/x-protobuf";

/** Turns a final reply into a checked value, left in `context.parsed`, or into an error. */
export const decode: Layer = (next) => async (call, context) => {
  const start = clock.now();
  try {
    const reply = await next(call, context);
    const failure = parse(reply, context) ?? check(reply, context);
    if (failure) throw failure;
    return reply;
  } catch (error) {
    if (!(error instanceof TinkerError) || call.signal.aborted || context.attempts < 2) throw error;
    const seconds = Math.round((clock.now() - start) / 1000);
    throw reword(error, `${error.problem} (Tried ${context.attempts} times in ${seconds} s.)`);
  }
};

/** Parses a reply into `context.parsed`, or says why not. The retry layer asks first, so the work is done only once. */
export function parse(reply: Reply, context: Context): TinkerError | undefined {
  const { status, headers, body } = reply;
  const { operation } = context;
  let value: unknown;
  if (status === 408 && context.polling) {
    const data = errorData(reply, context);
    value = { ...(isRecord(data) && data), type: "try_again" };
  } else if (isLink(reply, context)) {
    const expires = Date.parse(headers.expires ?? "");
    value = { url: headers.location, expires: Number.isNaN(expires) ? null : new Date(expires).toISOString() };
  } else if (status < 200 || status > 299) {
    return statusError(reply, context);
  } else if (context.parsed?.body === body) {
    return undefined;
  } else if (!operation.reply || (operation.mayBeEmpty && body.length === 0)) {
    value = undefined;
  } else if (headers["content-type"]?.toLowerCase().includes(PROTOBUF)) {
    value = body;
  } else {
    try {
      value = status === 204 && !context.polling ? {} : decodeJson(body);
    } catch {
      // The parser's own message quotes the body without redacting it.
      const data = errorData(reply, context);
      const what = serverWords(data).slice(0, 200) || "an empty body.";
      const problem = `got a reply that is not JSON: ${what}`;
      const hint = "Check the base URL and any proxy.";
      return callError(context, problem, { code: "invalid_response", category: "server", status, data, hint });
    }
  }
  context.parsed = { body, value };
  return undefined;
}

const isLink = ({ status, headers }: Reply, { operation }: Context): boolean =>
  operation.redirectIsReply === true && status >= 300 && status < 400 && headers.location !== undefined;

function check(reply: Reply, context: Context): TinkerError | undefined {
  const { operation, parsed } = context;
  if (!operation.reply || parsed?.value === undefined) return undefined;
  if (parsed.value instanceof Uint8Array && operation.binaryReply) return undefined;
  const found = findMismatch(operation.reply, parsed.value, "reply");
  if (!found) return undefined;
  const problem = `got a reply that does not fit the API: reply${found.at} ${found.problem}.`;
  return callError(context, problem, {
    code: "invalid_response",
    category: "server",
    status: reply.status,
    data: errorData(reply, context),
    hint: "Check the base URL.",
  });
}
