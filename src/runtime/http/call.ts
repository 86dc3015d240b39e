import type { Operation } from "../../generated/client.js";
import type { TinkerError } from "../core/errors.js";
import type { RequestEvent } from "../core/events.js";
import type { Call, Reply } from "../core/options.js";

export type { Call, Middleware, Reply, Send } from "../core/options.js";

/** An attempt that failed. */
export interface Fault {
  error: TinkerError;
  /** What the retry table says. */
  retryable: boolean;
  /** The server said that it is busy or restarting, and the caller has set no limit on retries. */
  busy?: boolean;
}

/** Decides how one call is retried, and may keep state for it. */
export interface RetryPolicy {
  /** The wait before the next attempt, or undefined to give up. */
  delayAfter(fault: Fault): number | undefined;
  onSuccess?(): void;
  /** Runs each attempt once it may go out. */
  admit?<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

/** What the built-in layers know about a call, and what they note for each other. */
export interface Context {
  readonly operation: Operation;
  readonly event: RequestEvent;
  readonly policy: RetryPolicy;
  /** A busy server is retried for the whole window of the short policy. */
  readonly waitsWhileBusy: boolean;
  readonly attemptTimeoutMs: number;
  /** Use the connections that are kept free of sampling polls. */
  readonly reserved: boolean;
  /** A 408 is a poll's "still pending", not a failure. */
  readonly polling: boolean;
  /** No call of the user's waits for it. */
  readonly background: boolean;
  /** No call of this client has succeeded yet, so the base URL may be wrong. */
  readonly firstContact: boolean;
  /** Credentials among the call's params. */
  readonly secrets: readonly string[];
  /** Takes every credential out of text from the server. */
  readonly redact: (text: string) => string;
  attempts: number;
  /** Gives a call the newest credential. A token can expire while its request waits for a connection. */
  restamp?: (call: Call) => Call;
  /** The last body that was parsed, and its value. */
  parsed?: { body: Uint8Array; value: unknown };
}

/** A layer of our own. The context travels beside the call, which stays plain data. */
export type Handler = (call: Call, context: Context) => Promise<Reply>;
export type Layer = (next: Handler) => Handler;
