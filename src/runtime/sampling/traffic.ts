import type { Future, Input, Schemas } from "../../generated/client.js";
import { cancelFuture, sampleAsync } from "../../generated/endpoints.js";
import { ResettableAbort } from "../core/abort.js";
import { messageOf, reword } from "../core/errors.js";
import type { OutageRetryPolicy } from "../http/retry-policy.js";
import { Poller, type WaitOptions } from "../session/poll.js";
import { resendConflicts, type Session } from "../session/session.js";
import { estimateInputBytes } from "../wire/model-input.js";
import { Gate } from "./gate.js";

const JSON_BYTES_PER_TOKEN = 10;

const bySession = new WeakMap<Session, SamplingTraffic>();

/** What all the samplers of a session share. */
export class SamplingTraffic {
  /** Fails every waiting sample at the end of an outage, which they would otherwise sit out one batch after another. */
  readonly outage = new ResettableAbort();
  readonly patience: OutageRetryPolicy;
  readonly poller: Poller;
  /** How many samplers have a batched poll running. */
  readonly batchedPolls = { count: 0 };
  readonly #session: Session;
  readonly #gate: Gate;
  readonly #toCancel: string[] = [];
  #cancelling = false;

  static of(session: Session): SamplingTraffic {
    const traffic = bySession.get(session) ?? new SamplingTraffic(session);
    bySession.set(session, traffic);
    return traffic;
  }

  private constructor(session: Session) {
    const { transport, flags } = session;
    const { outageMs, pools } = transport.config;
    this.#session = session;
    this.patience = session.createPatience((error) =>
      this.outage.abort(
        reword(error, `No sample has got through for ${outageMs / 1000} s (outageMs). ${error.problem}`),
      ),
    );
    this.poller = new Poller(transport, this.patience, flags);
    this.#gate = new Gate(pools.sampling, flags.sample_dispatch_bytes_semaphore_size);
  }

  /** Runs a submission once it is its turn. */
  inTurn<T>(signal: AbortSignal, submit: () => Promise<T>): Promise<T> {
    return this.#gate.slots.spend(1, signal, submit);
  }

  submit(
    request: Omit<Input<Schemas["SampleRequest"]>, "type">,
    options: WaitOptions,
  ): Promise<Future<Schemas["SampleResponse"]>> {
    const bytes = estimateInputBytes(request.prompt, JSON_BYTES_PER_TOKEN);
    const api = this.#session.transport.via({
      policy: () => this.#gate.pace(resendConflicts(this.patience.policy()), bytes),
    });
    return sampleAsync(api, request, options);
  }

  /** Asks the server, in the background, to stop a sample that nobody waits for. */
  cancel(requestId: string): void {
    if (!this.#session.dynamicFlags.sample_cancel_enabled || this.#session.signal.aborted) return;
    this.#toCancel.push(requestId);
    if (!this.#cancelling) void this.#sendCancels();
  }

  async #sendCancels(): Promise<void> {
    const { transport, signal } = this.#session;
    this.#cancelling = true;
    while (this.#toCancel.length > 0 && !signal.aborted) {
      const batch = this.#toCancel.splice(0, Math.max(1, this.#session.dynamicFlags.sample_cancel_max_batch_size));
      const failed = (error: unknown): void =>
        transport.events.log("debug", `Could not cancel a sample. ${messageOf(error)}`);
      await Promise.all(
        batch.map((request_id) => cancelFuture(transport.background, { request_id }, { signal }).catch(failed)),
      );
    }
    this.#cancelling = false;
  }
}
