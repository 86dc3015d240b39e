import type { CallOptions, Future, Schemas } from "../../generated/client.js";
import { ResettableAbort } from "../core/abort.js";
import { clock, sleep } from "../core/clock.js";
import { TinkerError } from "../core/errors.js";
import { Semaphore } from "../core/waitlist.js";
import { backoffMs, MIN_WAIT_MS } from "../http/retry-policy.js";
import { aboutSeed } from "../session/diagnose.js";
import type { WaitOptions } from "../session/poll.js";
import type { Session } from "../session/session.js";
import { countSample } from "../session/workload.js";
import { countedLength } from "../wire/model-input.js";
import { Completions } from "./completions.js";
import { checkAgainstPrompt, reconcile, type SampleRequest } from "./request.js";
import { SamplingTraffic } from "./traffic.js";

type Result = Schemas["SampleResponse"];

/** Each process that shares a sampler counts its samples within a block of this size. */
export const CLONE_BLOCK = 1e9;
/** Each resubmission is paid for, so a server that loses every result is not given the whole outage time. */
const MAX_RESUBMISSIONS = 5;
const STUCK_MS = 7_200_000;

/** Takes samples of one sampling session from submission to result. */
export class Sampler {
  readonly #session: Session;
  readonly #id: string;
  readonly #traffic: SamplingTraffic;
  readonly #completions: Completions | undefined;
  readonly #unfinished: Semaphore;
  readonly #stuck = new ResettableAbort();
  #nextSeqId: number;
  #waiting = 0;
  #progressAt = 0;
  #cancelWatchdog: (() => void) | undefined;

  constructor(session: Session, id: string, cloneId: number) {
    const { transport, signal, flags, heartbeat } = session;
    const traffic = SamplingTraffic.of(session);
    this.#session = session;
    this.#id = id;
    this.#traffic = traffic;
    this.#nextSeqId = cloneId * CLONE_BLOCK;
    this.#unfinished = new Semaphore(flags.sample_max_concurrent_requests);
    if (!flags.sample_use_retrieve_futures) return;
    this.#completions = new Completions(
      {
        transport,
        signal,
        loops: traffic.batchedPolls,
        isServerUp: () => heartbeat.succeeding,
        noteLife: () => traffic.patience.noteLife(),
      },
      { type: "sampling_session", sampling_session_id: id, cloned_sampler_id: cloneId },
    );
  }

  async sample(request: SampleRequest, { signal: own, headers }: CallOptions): Promise<Result> {
    checkAgainstPrompt(request);
    if (this.#waiting++ === 0 && this.#session.flags.sample_enable_stuck_detection) {
      this.#progressAt = clock.now();
      this.#watch();
    }
    try {
      return await this.#session.within([own, this.#traffic.outage.signal, this.#stuck.signal], (signal) => {
        const task = (): Promise<Result> => this.#untilDelivered(request, { signal, headers });
        // A sample that waits in a batch costs no connection, so there is no need to limit their number.
        return this.#completions?.usable ? task() : this.#unfinished.spend(1, signal, task);
      });
    } catch (error) {
      return aboutSeed(request.sampling_params.seed, "sampling_params.seed")(error);
    } finally {
      if (--this.#waiting === 0) this.#cancelWatchdog?.();
    }
  }

  async #untilDelivered(request: SampleRequest, options: WaitOptions): Promise<Result> {
    const limit = this.#session.flags.sample_no_retries ? 0 : MAX_RESUBMISSIONS;
    for (let resubmissions = 0; ; resubmissions++) {
      try {
        return await this.#attempt(request, options);
      } catch (error) {
        if (!(error instanceof TinkerError && error.code === "result_expired") || resubmissions >= limit) throw error;
        this.#session.transport.events.log("debug", `Sampling again. ${error.message}`);
        await sleep(Math.max(MIN_WAIT_MS, backoffMs(resubmissions)), options.signal);
      }
    }
  }

  async #attempt(request: SampleRequest, options: WaitOptions): Promise<Result> {
    const { signal } = options;
    const traffic = this.#traffic;
    const completions = this.#completions;
    const submit = (): Promise<Future<Result>> =>
      traffic.submit({ sampling_session_id: this.#id, seq_id: this.#nextSeqId++, ...request }, options);
    const { future, ended } = completions
      ? await traffic.inTurn(signal, () => completions.expect(submit, signal))
      : { future: await traffic.inTurn(signal, submit), ended: undefined };
    let received: Result | undefined;
    const check = (result: Result): string | undefined => {
      received = result;
      return reconcile(request, result);
    };
    try {
      return await traffic.poller.wait(future, options, { ready: ended, check });
    } catch (error) {
      if (signal.aborted) traffic.cancel(future.request_id);
      else if (error instanceof TinkerError && error.code === "request_failed") this.#noteEnded(future);
      throw error;
    } finally {
      // A result that falls short has been paid for too, but only once however often it was read.
      if (received) {
        this.#noteEnded(future);
        countSample(this.#session.work.usage, countedLength(request.prompt), received);
      }
    }
  }

  #noteEnded({ request_id }: Future): void {
    this.#progressAt = clock.now();
    this.#completions?.acknowledge(request_id);
  }

  #watch(): void {
    const leftMs = this.#progressAt + STUCK_MS - clock.now();
    if (leftMs <= 0) {
      const message = "No sample of this sampler has ended for two hours. Check the service's state, and sample again.";
      this.#progressAt = clock.now();
      this.#stuck.abort(new TinkerError(message, { code: "timeout", category: "server" }));
    }
    this.#cancelWatchdog = clock.after(leftMs > 0 ? leftMs : STUCK_MS, () => this.#watch());
  }
}
