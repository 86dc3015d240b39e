import type { Operation } from "../../generated/client.js";
import type { TinkerError } from "../core/errors.js";
import type { RequestEvent } from "../core/events.js";
import type { Call, Reply } from "../core/options.js";

export type { Call, Middleware, Reply, Send } from "../core/options.js";

/** An attempt that failed. */
export interface Fault {
  error: TinkerError;
  /** Whether this kind of failure may be retried. */
  retryable: boolean;
  /** The server reported that it is busy or restarting, and the caller has set no limit on retries. */
  busy?: boolean;
}

/** Decides how one call is retried, and may keep state for it. */
export interface RetryPolicy {
  /** The delay before the next attempt, or undefined to give up. */
  delayAfter(fault: Fault): number | undefined;
  onSuccess?(): void;
  /** Wraps each attempt, and may delay its start. */
  admit?<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

/** The settings of one call, which every built-in layer can read. */
export interface Context {
  readonly operation: Operation;
  readonly event: RequestEvent;
  readonly policy: RetryPolicy;
  /** A busy server is retried for the whole window of the short policy. */
  readonly waitsWhileBusy: boolean;
  readonly attemptTimeoutMs: number;
  /** Use the connections that are kept free of sampling polls. */
  readonly reserved: boolean;
  /** A 408 means "still pending" and is not a failure. */
  readonly polling: boolean;
  /** No call of the user's is waiting for this request. */
  readonly background: boolean;
  /** No call of this client has succeeded yet, so the base URL may be wrong. */
  readonly firstContact: boolean;
  /** The credentials among the call's params. */
  readonly secrets: readonly string[];
  /** Removes every credential from text that the server sent. */
  readonly redact: (text: string) => string;
  /** How many times the call has been sent. It is counted here because a call that throws has no reply to carry it. */
  attempts: number;
}

/** A call below the auth layer. */
export interface AuthorizedCall extends Call {
  /** Read once a connection is free, because the token in the headers can expire while the call waits for one. */
  newestToken?: (() => string | undefined) | undefined;
}

/** A reply below the auth layer. */
export interface AuthorizedReply extends Reply {
  /** The token that was sent, if it is not the one in the call's headers. */
  sentToken?: string | undefined;
}

/** A reply with its parsed body, or with the error that it stands for. */
export interface Result {
  reply: Reply;
  value?: unknown;
  error?: TinkerError | undefined;
}

/** Sends a call through the remaining layers. It rejects if there is no reply. */
export type Handler<Output = Result> = (call: Call, context: Context) => Promise<Output>;
export type AuthorizedHandler = (call: AuthorizedCall, context: Context) => Promise<AuthorizedReply>;
