import { setImmediate } from "node:timers/promises";
import type { ApiClient, CallOptions, Future, Schemas } from "../../generated/client.js";
import { forward, forwardBackward } from "../../generated/endpoints.js";
import { withSignals } from "../core/abort.js";
import { hasStatus, invalid, messageOf, reword, type TinkerError } from "../core/errors.js";
import { serverMessage } from "../http/failure.js";
import { isRefusal } from "../http/middleware/retry.js";
import type { RetryPolicy } from "../http/retry-policy.js";
import { asSum } from "../servers/averaged-loss.js";
import { refuseOtherLoss } from "../servers/capabilities.js";
import { isLost, markIfModelLost } from "../servers/errors.js";
import { unusable } from "../session/result.js";
import { resendConflicts, type Session } from "../session/session.js";
import type { Usage } from "../session/workload.js";
import {
  BACKWARD_ENVELOPE,
  type Batch,
  type BatchDatum,
  FORWARD_ENVELOPE,
  protobufOnlyField,
  withoutProvenance,
} from "../wire/batch.js";
import { type BatchChunk, mergeOutputs, splitBatch } from "../wire/chunks.js";
import { knownLength } from "../wire/model-input.js";
import { splitFields } from "../wire/params.js";
import { encodeTrainingRequest, type TrainingRequest } from "../wire/protobuf/messages.js";
import type { Job } from "./queue.js";

type Output = Schemas["ForwardBackwardOutput"];
type Check = (output: Output) => string | undefined;
type Headers = CallOptions["headers"];
type Accepted = Future<Output>;
type ExpectedChunk = { check: Check; datums: number; tokens: number };

const LARGE_CHUNK_BYTES = 2 ** 20;
const CRASHES_BEFORE_JSON = 3;

let lastYield = Promise.resolve();

/** Lets timers and I/O run between large chunks. It is a chain because immediates set together run together. */
function yieldToEventLoop(): Promise<void> {
  lastYield = lastYield.then(() => setImmediate());
  return lastYield;
}

export interface ForwardMode {
  forwardOnly: boolean;
  /** Drop provenance spans, instead of refusing them, if the batch must be sent as JSON. */
  optionalProvenance?: boolean;
  /** Given this batch's size, the number of datums that a server which averages is taken to have in the step. */
  stepSize?: (datums: number) => number;
}

/** A forward or forward-backward call, split into as many requests as the server's limits require. */
export function forwardJob(
  session: Session,
  model_id: string,
  given: Batch,
  { forwardOnly: forward_only, optionalProvenance, stepSize }: ForwardMode,
  headers: Headers,
): Job<Output> {
  const { flags, uploads, signal } = session;
  refuseOtherLoss(session.server, given.loss_fn);
  const summed = session.server.averagesLoss ? asSum(given, stepSize?.(given.data.length)) : undefined;
  const [batch, restore] = [summed?.batch ?? given, summed?.restore];
  const forJson = <T extends Batch>(part: T): T => (optionalProvenance ? withoutProvenance(part) : part);
  const binaryField = protobufOnlyField(forJson(batch));
  const assertSendable = (): void => {
    if (binaryField && session.encoding === "json")
      throw invalid(`${binaryField} needs protobuf, and this session sends JSON.`, { param: "encoding" });
  };
  assertSendable();
  const { data, ...rest } = batch;
  const chunks = splitBatch(data, flags.fwdbwd_max_chunk_len, flags.fwdbwd_max_chunk_bytes_count);
  let offset = 0;
  const expected = chunks.map(({ data }): ExpectedChunk => {
    const check = checker(data.map(targetCount), offset);
    offset += data.length;
    return { check, datums: data.length, tokens: data.reduce((sum, datum) => sum + positionsOf(datum), 0) };
  });

  return {
    name: forward_only ? "forward" : "forwardBackward",
    gradient: !forward_only,
    async submit(seqId, context) {
      if (!forward_only) session.slots.trained.add(model_id);
      // An earlier call may have fallen back to JSON meanwhile.
      assertSendable();
      const futures: Future<Output>[] = [];
      const failures: unknown[] = [];
      const send = (chunk: BatchChunk, i: number): Promise<void> =>
        uploads.spend(chunk.bytes, signal, async () => {
          if (chunk.bytes > LARGE_CHUNK_BYTES) await yieldToEventLoop();
          // After a refusal the first chunk is still sent. Otherwise the server would wait forever for its seq_id.
          if (failures.length > 0 && (i > 0 || !failures.every(isRefusal))) return;
          const request = { ...rest, data: chunk.data, model_id, seq_id: seqId(i), forward_only };
          try {
            futures[i] = await submitChunk(session, request, forJson(request), { signal, headers });
          } catch (error) {
            failures.push(error);
          }
        });
      // Taken out of the list, so that the data can be freed while the results are awaited.
      const sends = chunks.splice(0).map((chunk, i) => () => send(chunk, i));
      // The server cannot start without the first chunk, so sending that last lets it find the whole batch waiting.
      if (flags.parallel_fwdbwd_chunks) await Promise.all(sends.splice(1).map((start) => start()));
      for (const start of sends) await start();
      // The call has failed as a whole, and later failures usually follow from the first.
      if (failures.length > 0) throw failures[0];
      if (!forward_only) context.recordGradient(futures[0] as Accepted);
      const collect = collector(session, futures, expected, forward_only ? "forwardTokens" : "trainedTokens", headers);
      return restore ? restored(collect, restore) : collect;
    },
  };
}

/** Only the server can count an image, but each position has a target. */
export const positionsOf = ({ model_input, loss_fn_inputs }: BatchDatum): number =>
  knownLength(model_input) ?? Number(loss_fn_inputs.target_tokens?.shape?.[0] ?? 0);

/** How many logprobs a datum's output has. That is not specified for sparse targets. */
function targetCount({ loss_fn_inputs: { target_tokens: targets } }: BatchDatum): number | undefined {
  return targets && !targets.sparse_crow_indices ? targets.data.length : undefined;
}

/** Compares a chunk's result with its datums, the first of which is number `offset` in the batch. */
const checker =
  (targetCounts: (number | undefined)[], offset: number): Check =>
  ({ loss_fn_outputs: outputs, metrics }) => {
    // Some losses give only metrics.
    if (outputs.length === 0 && Object.keys(metrics).length > 0) return undefined;
    if (outputs.length !== targetCounts.length)
      return `it has ${outputs.length} outputs for ${targetCounts.length} datums`;
    for (const [i, targets] of targetCounts.entries()) {
      const logprobs = outputs[i]?.logprobs?.data.length;
      if (logprobs !== undefined && targets !== undefined && logprobs !== targets)
        return `it has ${logprobs} logprobs for the ${targets} targets of data[${offset + i}]`;
    }
    return undefined;
  };

/**
 * Waits for the result of each chunk, and merges them. It is outside `forwardJob` so that it does not keep the batch.
 */
const collector =
  (session: Session, futures: Accepted[], expected: ExpectedChunk[], counter: keyof Usage, headers: Headers) =>
  async (signal: AbortSignal): Promise<Output> => {
    const rest = new AbortController();
    const outputs = await withSignals([signal, rest.signal], (linked) =>
      Promise.all(
        futures.map(async (future, i) => {
          const output = await session.poller.wait(future, { signal: linked, headers }, { check: expected[i]?.check });
          session.work.usage[counter] += expected[i]?.tokens ?? 0;
          return output;
        }),
      ).catch((error: unknown) => {
        rest.abort(error);
        throw error;
      }),
    );
    // If only some chunks have outputs, later outputs would be matched with the wrong datums.
    if (outputs.some((output) => output.loss_fn_outputs.length > 0)) {
      for (const [i, future] of futures.entries()) {
        const [count, datums] = [outputs[i]?.loss_fn_outputs.length, expected[i]?.datums];
        if (count !== datums) throw unusable(future, `it has ${count} outputs for ${datums} datums`);
      }
    }
    return mergeOutputs(outputs);
  };

const restored =
  (collect: (signal: AbortSignal) => Promise<Output>, restore: (output: Output) => Output) =>
  async (signal: AbortSignal): Promise<Output> =>
    restore(await collect(signal));

/**
 * Submits one chunk in the session's encoding, and finds out which that is if it is not yet known. `asJson` is
 * the same request as it is sent in JSON.
 */
async function submitChunk(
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
    return await sendProtobuf(session.apiWith((policy) => untilRepeatedCrash(resendConflicts(policy))));
  } catch (refusal) {
    if (!suggestsJsonOnly(refusal)) throw refusal;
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
    // JSON did not help, so the 500 is treated as temporary and retried.
    if (isCrash(refusal)) return sendProtobuf(session.api);
    throw reword(refusal, refusal.problem + second);
  }
}

/** Another chunk may have been accepted as protobuf in the meantime. */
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

const suggestsJsonOnly = (error: unknown): error is TinkerError =>
  hasStatus(error, 400, 415, 422, 500) &&
  (error.status === 500
    ? isCrash(error)
    : error.status !== 400 || /json|pars|decod|body|utf|content.type/i.test(serverMessage(error.data)));

function untilRepeatedCrash(policy: RetryPolicy): RetryPolicy {
  let crashes = 0;
  return {
    ...policy,
    delayAfter: (fault) =>
      isCrash(fault.error) && ++crashes >= CRASHES_BEFORE_JSON ? undefined : policy.delayAfter(fault),
  };
}

type Compress = (bytes: Uint8Array, done: (error: Error | null, compressed: Uint8Array) => void) => void;

/** Compresses on the thread pool, or gives undefined on a runtime without zstd, such as Node before 22.15. */
async function zstd(bytes: Uint8Array): Promise<Uint8Array | undefined> {
  const compress: Compress | undefined = Reflect.get(await import("node:zlib"), "zstdCompress");
  if (!compress) return undefined;
  // Compression only saves bandwidth, so after a failure the request is sent uncompressed.
  return new Promise((resolve) => compress(bytes, (error, compressed) => resolve(error ? undefined : compressed)));
}
