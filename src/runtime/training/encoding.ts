import type { ApiClient, CallOptions, Future, Schemas } from "../../generated/client.js";
import { forward, forwardBackward } from "../../generated/endpoints.js";
import { hasStatus, messageOf, reword, type TinkerError } from "../core/errors.js";
import { serverWords } from "../http/failure.js";
import type { RetryPolicy } from "../http/retry-policy.js";
import { isLost, markIfModelLost } from "../session/diagnose.js";
import { resendConflicts, type Session } from "../session/session.js";
import { BACKWARD_ENVELOPE, FORWARD_ENVELOPE, protobufOnlyField } from "../wire/batch.js";
import { splitFields } from "../wire/params.js";
import { encodeTrainingRequest, type TrainingRequest } from "../wire/protobuf/request.js";
import { zstd } from "../wire/zstd.js";

type Accepted = Future<Schemas["ForwardBackwardOutput"]>;

const CRASHES_BEFORE_JSON = 3;

/**
 * Submits one chunk in the session's encoding, and finds out which that is if it is not yet known. `asJson` is
 * the same request as it is sent in JSON.
 */
export async function submitChunk(
  session: Session,
  request: TrainingRequest,
  asJson: TrainingRequest,
  options: CallOptions,
): Promise<Accepted> {
  if (session.encoding === "json") return sendJson(session.api, asJson, options);
  const bytes = encodeTrainingRequest(request);
  const compressed = session.flags.proto_compress_fwdbwd ? await zstd(bytes) : undefined;
  const headers = compressed ? { ...options.headers, "content-encoding": "zstd" } : options.headers;
  const sendProtobuf = async (api: ApiClient): Promise<Accepted> => {
    const future = await forwardBackward(api, compressed ?? bytes, { ...options, headers });
    session.encoding = "protobuf";
    return request.forward_only ? { ...future, operation: "forward" } : future;
  };
  if (session.encoding === "protobuf" || protobufOnlyField(asJson)) return sendProtobuf(session.api);

  try {
    return await sendProtobuf(session.apiWith((patient) => untilRepeatedCrash(resendConflicts(patient))));
  } catch (refusal) {
    if (!maySpeakOnlyJson(refusal)) throw refusal;
    let second = "";
    try {
      if (!takesProtobuf(session)) {
        // The same seq_id: this is the same operation, and the server has not taken it.
        const future = await sendJson(session.api, asJson, options);
        if (session.encoding === "auto")
          session.transport.events.log("debug", "The server takes only JSON, so that is used.");
        session.encoding = "json";
        return future;
      }
    } catch (error) {
      // These refusals suggest that the encoding was not the problem, so the first error stays the one to report.
      if (!hasStatus(error, 400, 404, 405, 409, 415, 422) || isLost(markIfModelLost(error))) throw error;
      second = ` Sent as JSON, it failed too: ${messageOf(error)}`;
    }
    // It was a passing fault after all.
    if (isCrash(refusal)) return sendProtobuf(session.api);
    throw reword(refusal, refusal.problem + second);
  }
}

/** Another chunk may have shown it meanwhile. */
const takesProtobuf = (session: Session): boolean => session.encoding === "protobuf";

/** JSON has no `forward_only`, and `/forward_backward` would add gradients, so a forward pass has its own route. */
function sendJson(api: ApiClient, request: TrainingRequest, options: CallOptions): Promise<Accepted> {
  const { model_id, seq_id, forward_only, ...fields } = request;
  const [envelope, input] = splitFields(forward_only ? FORWARD_ENVELOPE : BACKWARD_ENVELOPE, fields);
  return forward_only
    ? forward(api, { ...envelope, model_id, seq_id, forward_input: input }, options)
    : forwardBackward(api, { ...envelope, model_id, seq_id, forward_backward_input: input }, options);
}

/** How a web framework fails on a body that it cannot decode: a 500 with no JSON to explain it. */
const isCrash = (error: TinkerError): boolean => error.status === 500 && typeof error.data === "string";

const maySpeakOnlyJson = (error: unknown): error is TinkerError =>
  hasStatus(error, 400, 415, 422, 500) &&
  (error.status === 500
    ? isCrash(error)
    : error.status !== 400 || /json|pars|decod|body|utf|content.type/i.test(serverWords(error.data)));

function untilRepeatedCrash(patient: RetryPolicy): RetryPolicy {
  let crashes = 0;
  return {
    ...patient,
    delayAfter: (fault) =>
      isCrash(fault.error) && ++crashes >= CRASHES_BEFORE_JSON ? undefined : patient.delayAfter(fault),
  };
}
