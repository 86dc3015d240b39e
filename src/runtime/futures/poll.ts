import type { ApiClient, Future, RequestOptions, Schemas } from "../../generated/client.js";
import { retrieveFuture } from "../../generated/endpoints.js";
import { operations } from "../../generated/operations.js";
import { sleep } from "../async/clock.js";
import { Budget } from "../async/waitlist.js";
import { reword, TinkerError } from "../errors.js";
import { PROTOBUF } from "../http/decode.js";
import { categoryIn, isPage, isTransient, serverWords } from "../http/failure.js";
import { LEAST_WAIT_MS, type Patience } from "../http/patience.js";
import type { Transport } from "../http/transport.js";
import type { Flags } from "../session/handshake.js";
import { asLost, isLost, markIfLost } from "../session/lost.js";
import { describe, readResult, readsProtobuf, unusable } from "./result.js";

export type WaitOptions = Omit<RequestOptions, "maxRetries"> & { signal: AbortSignal };

const PAUSE_REASONS: Record<string, string> = {
  paused_capacity: "The service is short of capacity.",
  paused_rate_limit: "The account has too many training clients or sampler weights in use at once.",
};

/** TuFT also answers a poll with 404 when the work itself failed to find one of these. */
const MISSING_INPUT = /checkpoint|loss function|unknown model/i;

/** Collects the results of accepted work, for as long as the server says that they are on their way. */
export class Poller {
  readonly #transport: Transport;
  readonly #patience: Patience;
  /** Its own, since a sample holds its share while it waits for a connection, and training must not wait for that. */
  readonly #downloads: Budget;

  constructor(transport: Transport, patience: Patience, flags: Flags) {
    this.#transport = transport;
    this.#patience = patience;
    this.#downloads = new Budget(flags.inflight_response_bytes_semaphore_size);
  }

  /** `size` is that of a result which is known to be ready. */
  async wait<Result>(future: Future<Result>, options: WaitOptions, size?: number): Promise<Result> {
    const operation = future.operation && operations[future.operation];
    const expected = operation?.future;
    const api = this.#transport.via({
      policy: () => this.#patience.policy({ polling: true }),
      polling: true,
      reserved: operation?.pool !== "sampling",
    });
    const binary = readsProtobuf(expected) && this.#transport.config.encoding !== "json";
    const request = binary
      ? Object.assign({}, options, { headers: { accept: `${PROTOBUF}, application/json`, ...options.headers } })
      : options;
    let polls = 0;

    const collect = async (allowMetadata: boolean): Promise<unknown> => {
      for (;;) {
        const reply = await this.#ask(api, future, request, {
          request_id: future.request_id,
          allow_metadata_only: allowMetadata,
          "X-Tinker-Request-Type": expected?.requestType,
          "X-Tinker-Request-Iteration": polls++,
        });
        if (reply.type === "try_again") {
          this.#notePause(reply);
          await sleep(LEAST_WAIT_MS, options.signal);
        } else if (reply.status === "complete_metadata") {
          if (!allowMetadata) throw unusable(future, "the server sent its size again in place of it");
          return download(Number(reply.response_payload_size));
        } else if ((reply.error ?? reply.error_message ?? reply.detail ?? null) !== null) {
          throw markIfLost(this.#failure(future, reply));
        } else {
          return readResult(reply, future, expected);
        }
      }
    };
    const download = (bytes: number): Promise<unknown> =>
      this.#downloads.spend(Number.isSafeInteger(bytes) && bytes > 0 ? bytes : 0, options.signal, () => collect(false));
    return (await (size ? download(size) : collect(true))) as Result;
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
        status === 404 && !isPage(data) && !MISSING_INPUT.test(serverWords(data)) && !isLost(markIfLost(error));
      if ((status === 410 && !isPage(data)) || (forgotten && future.operation === "sampleAsync")) {
        const message = `The result of ${describe(future)} expired or was lost before it was read. ${serverWords(data)}`;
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
    const data: unknown = JSON.parse(JSON.stringify(reply), (_key, value) =>
      typeof value === "string" ? this.#transport.redact(value) : value,
    );
    const category = categoryIn(data) ?? "unknown";
    return new TinkerError(failureMessage(future, data), {
      code: "request_failed",
      category,
      requestId: future.request_id,
      data,
    });
  }

  #notePause({
    queue_state: state,
    queue_state_reason: reason,
  }: Partial<Record<keyof Schemas["QueueStatus"], unknown>>): void {
    if (typeof state !== "string" || !state.startsWith("paused")) return;
    const words = typeof reason === "string" && serverWords(this.#transport.redact(reason));
    const queueState = state in PAUSE_REASONS ? state : "unknown";
    this.#transport.events.pause({
      kind: "queue",
      queueState,
      reason: words || (PAUSE_REASONS[state] ?? "The server gave no reason."),
    });
  }
}

const failureMessage = (future: Future, data: unknown): string =>
  `The server could not carry out ${describe(future)}: ${serverWords(data) || "It gave no reason."}`;
