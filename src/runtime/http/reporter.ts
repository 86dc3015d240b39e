import { randomUUID } from "node:crypto";
import { type as systemName } from "node:os";
import type { ApiClient, Schemas } from "../../generated/client.js";
import { sendTelemetry } from "../../generated/endpoints.js";
import { holdProcess } from "../core/async.js";
import { clock } from "../core/clock.js";
import { messageOf, shareableMessage, TinkerError } from "../core/errors.js";
import type { Events } from "../core/events.js";

type Event = Schemas["TelemetryEvent"];
type EventFields = Omit<Event, "event_id" | "event_session_index" | "timestamp">;

const BATCH = 100;
const MAX_QUEUED = 10_000;
const PERIOD_MS = 10_000;
const FLUSH_WITHIN_MS = 5000;

let processId: string | undefined;

/** Sends a client's errors, retries and warnings to the service. No call waits for it, and a batch that fails is dropped. */
export class Reporter {
  readonly #queue: Event[] = [];
  #session = { id: `sessionless-${randomUUID()}`, since: clock.now() };
  #index = 0;
  #cancelTimer: (() => void) | undefined;
  #sending: Promise<void> | undefined;
  #flushing: { sending: Promise<void>; done: Promise<void> } | undefined;
  #failing = false;

  constructor(
    private readonly api: ApiClient,
    private readonly events: Events,
    private readonly protocolVersion: string,
  ) {
    const addRequest = (name: string, { operation, pool }: { operation: string; pool: string }, error: TinkerError) =>
      pool === "telemetry" || this.#addGeneric(name, { operation, ...errorFields(error) });
    events.on("retry", (event) => addRequest("retry", event, event.error));
    events.on("request:stop", (event) => event.result === "ok" || addRequest("request_error", event, event.error));
    events.on("warning", ({ code }) => this.#addGeneric("warning", { code }));
  }

  sessionStarted(id: string): void {
    this.#session = { id, since: clock.now() };
    this.#add({ event: "SESSION_START", severity: "INFO" });
  }

  sessionEnded(): void {
    const ms = clock.now() - this.#session.since;
    const duration = `${Math.floor(ms / 3_600_000)}${new Date(ms).toISOString().slice(13, 23)}000`;
    this.#add({ event: "SESSION_END", severity: "INFO", duration });
  }

  /** Reports a failed method. Errors thrown by the user's own code are not reported. */
  callFailed(method: string, error: unknown): void {
    if (!(error instanceof TinkerError)) return;
    const [error_type, error_message] = [error.code, shareableMessage(error)];
    if (error.category === "user") {
      this.#addGeneric("user_error", { method, ...errorFields(error) });
    } else {
      this.#add({ event: "UNHANDLED_EXCEPTION", severity: "ERROR", error_type, error_message });
      void this.#send();
    }
  }

  /** Resolves once all that is queued has been sent, or after five seconds. */
  flush(): Promise<void> {
    const sending = this.#send();
    // Concurrent flushes share one five-second limit.
    if (this.#flushing?.sending !== sending) {
      const done = new Promise<void>((resolve) => sending.finally(clock.after(FLUSH_WITHIN_MS, resolve)).then(resolve));
      this.#flushing = { sending, done: holdProcess(() => done) };
    }
    return this.#flushing.done;
  }

  #addGeneric(event_name: string, event_data: Record<string, unknown>): void {
    this.#add({ event: "GENERIC_EVENT", severity: "WARNING", event_name, event_data });
  }

  #add(fields: EventFields): void {
    if (this.#queue.length >= MAX_QUEUED) return;
    const timestamp = new Date(clock.date()).toISOString();
    this.#queue.push({ ...fields, event_id: randomUUID(), event_session_index: this.#index++, timestamp });
    this.#cancelTimer ??= clock.after(PERIOD_MS, () => void this.#send());
  }

  #send(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    this.#sending ??= this.#drain().finally(() => {
      this.#sending = undefined;
    });
    return this.#sending;
  }

  async #drain(): Promise<void> {
    processId ??= randomUUID();
    const sender = {
      platform: systemName().replace("_NT", ""),
      sdk_version: this.protocolVersion,
      process_uuid: processId,
    };
    while (this.#queue.length > 0) {
      try {
        await sendTelemetry(this.api, {
          ...sender,
          session_id: this.#session.id,
          events: this.#queue.splice(0, BATCH),
        });
        this.#failing = false;
      } catch (error) {
        this.events.log(this.#failing ? "debug" : "warn", `Could not send telemetry. ${messageOf(error)}`);
        this.#failing = true;
        // The rest waits for the next period, or a server that is down would be sent a hundred requests in a row.
        if (this.#queue.length > 0) this.#cancelTimer ??= clock.after(PERIOD_MS, () => void this.#send());
        return;
      }
    }
  }
}

const errorFields = (error: TinkerError): object => ({
  error_type: error.code,
  message: shareableMessage(error),
  status_code: error.status,
});
