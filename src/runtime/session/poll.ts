import type { ApiClient, Future, RequestOptions } from "../../generated/client.js";
import { retrieveFuture } from "../../generated/endpoints.js";
import { operations } from "../../generated/operations.js";
import { repeatEvery, sleep } from "../core/clock.js";
import { hasStatus, messageOf, reword, TinkerError } from "../core/errors.js";
import { Semaphore } from "../core/waitlist.js";
import { categoryIn, isPage, isTransient, serverMessage } from "../http/failure.js";
import { PROTOBUF } from "../http/middleware/decode.js";
import { MIN_WAIT_MS, type OutageRetryPolicy } from "../http/retry-policy.js";
import type { Transport } from "../http/transport.js";
import { asLost, isLost, markIfLost } from "./diagnose.js";
import type { Flags } from "./handshake.js";
import { describeFuture, lacksLoss, readResult, readsProtobuf, unusable } from "./result.js";

export type WaitOptions = Omit<RequestOptions, "maxRetries"> & { signal: AbortSignal };

/** What the caller knows about a result before it arrives. */
interface ResultOptions<Result> {
  /** Resolves, with the result's size if that is known, when it is time to poll. */
  ready?: Promise<number | undefined> | undefined;
  /** Returns what is missing or wrong in a result, if anything. */
  check?: ((result: Result) => string | undefined) | undefined;
}

interface Progress {
  polls: number;
  /** Whether the last reply said that the queue is paused. */
  paused: boolean;
}

const MAX_REREADS = 3;
const SLOW_MINUTES = 5;
/** A failure's data is cut off at this depth, because deeper nesting overflows the stack of whatever prints it. */
const DEEPEST_DATA = 32;

const PAUSE_REASONS: Record<string, string> = {
  paused_capacity: "The service is short of capacity.",
  paused_rate_limit: "The account has too many training clients or sampler weights in use at once.",
};

/** TuFT also answers a poll with 404 when the work itself failed to find one of these. */
const MISSING_INPUT = /checkpoint|loss function|unknown model/i;

/** Collects the results of accepted work, for as long as the server reports them as pending. */
export class Poller {
  readonly #transport: Transport;
  readonly #retries: OutageRetryPolicy;
  /** Not shared: a sample holds its bytes while it waits for a connection, which must not delay training. */
  readonly #downloads: Semaphore;
  /** Whether the server is known to send training results without a loss, as SkyRL does. */
  #omitsLoss = false;

  constructor(transport: Transport, retries: OutageRetryPolicy, flags: Flags) {
    this.#transport = transport;
    this.#retries = retries;
    this.#downloads = new Semaphore(flags.inflight_response_bytes_semaphore_size);
  }

  async wait<Result>(
    future: Future<Result>,
    options: WaitOptions,
    { ready, check }: ResultOptions<Result> = {},
  ): Promise<Result> {
    const progress: Progress = { polls: 0, paused: false };
    const stopWarning = repeatEvery(SLOW_MINUTES * 60_000, (count) => {
      const message = `The result of ${describeFuture(future)} has been pending for ${count * SLOW_MINUTES} minutes.`;
      // A paused queue has its own warning, which gives the reason.
      if (!progress.paused) this.#transport.events.warnThrottled("slow_result", `${message} Still waiting.`);
    });
    try {
      const size = ready && (await ready);
      return await this.#read(future, () => this.#poll(future, options, progress, size), check, options.signal);
    } finally {
      stopWarning();
    }
  }

  /**
   * Decodes and checks a result. An HTTP/2 reset can end a reply without content-length as if it were complete, and
   * protobuf has no end marker, so an incomplete protobuf result is fetched again.
   */
  async #read<Result>(
    future: Future<Result>,
    fetchBody: () => Promise<object>,
    check: ResultOptions<Result>["check"],
    signal: AbortSignal,
  ): Promise<Result> {
    const expected = future.operation && operations[future.operation]?.future;
    let unconfirmed: { length: number; result: Result } | undefined;
    for (let rereads = 0; ; rereads++) {
      if (rereads > 0) await sleep(MIN_WAIT_MS * 2 ** (rereads - 1), signal);
      let body: object;
      try {
        body = await fetchBody();
      } catch (error) {
        if (!unconfirmed || !hasStatus(error, 404, 410)) throw error;
        // The server deletes a result once it has been read. The first copy had every output, so it is used.
        this.#omitsLoss = true;
        return unconfirmed.result;
      }
      const length = body instanceof Uint8Array && readsProtobuf(expected) ? body.length : undefined;
      const isFinal = length === undefined || rereads === MAX_REREADS;
      try {
        const result = readResult(body, future, expected) as Result;
        const problem = check?.(result);
        if (problem) throw unusable(future, problem);
        if (unconfirmed && length === unconfirmed.length) this.#omitsLoss = true;
        if (isFinal || this.#omitsLoss || !lacksLoss(result, expected)) return result;
        unconfirmed = { length, result };
      } catch (error) {
        if (isFinal) throw error;
        this.#transport.events.log("debug", `Polling again. ${messageOf(error)}`);
      }
    }
  }

  /** Polls until the server sends the result's body. `size` is that of a result which is known to be ready. */
  #poll(future: Future, options: WaitOptions, progress: Progress, size: number | undefined): Promise<object> {
    const operation = future.operation && operations[future.operation];
    const expected = operation?.future;
    const api = this.#transport.via({
      policy: () => this.#retries.policy({ polling: true }),
      polling: true,
      reserved: operation?.pool !== "sampling",
    });
    const binary = readsProtobuf(expected) && this.#transport.config.encoding !== "json";
    const request = binary
      ? Object.assign({}, options, { headers: { accept: `${PROTOBUF}, application/json`, ...options.headers } })
      : options;

    const collect = async (allowMetadata: boolean): Promise<object> => {
      for (;;) {
        const reply = await this.#ask(api, future, request, {
          request_id: future.request_id,
          allow_metadata_only: allowMetadata,
          "X-Tinker-Request-Type": expected?.requestType,
          "X-Tinker-Request-Iteration": progress.polls++,
        });
        if (reply.type === "try_again") {
          progress.paused = this.#reportPause(reply);
          await sleep(MIN_WAIT_MS, options.signal);
        } else if (reply.status === "complete_metadata") {
          if (!allowMetadata) throw unusable(future, "the server sent its size again instead of the result");
          const announced = reply.response_payload_size;
          return download(typeof announced === "object" ? 0 : Number(announced));
        } else if ((reply.error ?? reply.error_message ?? reply.detail ?? null) !== null) {
          throw markIfLost(this.#failure(future, reply));
        } else {
          return reply;
        }
      }
    };
    const download = (bytes: number): Promise<object> =>
      this.#downloads.spend(Number.isSafeInteger(bytes) && bytes > 0 ? bytes : 0, options.signal, () => collect(false));
    return size ? download(size) : collect(true);
  }

  async #ask(
    api: ApiClient,
    future: Future,
    options: WaitOptions,
    params: Parameters<typeof retrieveFuture>[1],
  ): Promise<Record<string, unknown>> {
    try {
      return (await retrieveFuture(api, params, options)) as Record<string, unknown>;
    } catch (error) {
      if (!(error instanceof TinkerError) || options.signal.aborted) throw error;
      const { code, status = 0, data } = error;
      const details = { requestId: future.request_id };
      const forgotten =
        status === 404 && !isPage(data) && !MISSING_INPUT.test(serverMessage(data)) && !isLost(markIfLost(error));
      if ((status === 410 && !isPage(data)) || (forgotten && future.operation === "sampleAsync")) {
        const message = `The result of ${describeFuture(future)} expired or was lost before it was read. ${serverMessage(data)}`;
        throw reword(error, message.trim(), { ...details, code: "result_expired", hint: undefined, reason: undefined });
      }
      // Open-source servers report failed work as a refusal of the poll.
      const failed =
        code === "api_status" &&
        status >= 400 &&
        !isTransient(status) &&
        ![401, 402, 403, 407].includes(status) &&
        !isPage(data);
      const failure = failed
        ? reword(error, failureMessage(future, data), { ...details, code: "request_failed", hint: undefined })
        : reword(error, error.problem, details);
      // A server that has forgotten a model's request has restarted, and the model went with it.
      throw forgotten ? asLost(failure) : markIfLost(failure);
    }
  }

  #failure(future: Future, reply: object): TinkerError {
    const redacted = (value: unknown, depth: number): unknown => {
      if (typeof value === "string") return this.#transport.redact(value);
      if (typeof value !== "object" || value === null) return value;
      if (depth === DEEPEST_DATA) return "(nested too deeply)";
      if (Array.isArray(value)) return value.map((item) => redacted(item, depth + 1));
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, redacted(item, depth + 1)]));
    };
    const data = redacted(reply, 0);
    const category = categoryIn(data) ?? "unknown";
    return new TinkerError(failureMessage(future, data), {
      code: "request_failed",
      category,
      requestId: future.request_id,
      data,
    });
  }

  /** Reports a paused queue, and returns whether it is paused. */
  #reportPause({ queue_state: state, queue_state_reason: reason }: Record<string, unknown>): boolean {
    if (typeof state !== "string" || !state.startsWith("paused")) return false;
    const words = typeof reason === "string" && serverMessage(this.#transport.redact(reason));
    const queueState = state in PAUSE_REASONS ? state : "unknown";
    this.#transport.events.pause({
      kind: "queue",
      queueState,
      reason: words || (PAUSE_REASONS[state] ?? "The server gave no reason."),
    });
    return true;
  }
}

const failureMessage = (future: Future, data: unknown): string =>
  `The server could not carry out ${describeFuture(future)}: ${serverMessage(data) || "It gave no reason."}`;
