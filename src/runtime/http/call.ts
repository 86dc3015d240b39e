import type { Operation } from "../../generated/client.js";
import type { RequestEvent } from "../core/events.js";
import type { RetryPolicy } from "./retry-policy.js";

/** A request on its way through the layers. To change one, pass on a copy: `next({ ...call, headers })`. */
export interface Call {
  /** The name of the endpoint function. */
  operation: string;
  /** In capitals. */
  method: string;
  /** With the base URL and the query. */
  url: string;
  /** Names are in lower case. Credentials are added further in. */
  headers: Record<string, string>;
  /** JSON or protobuf, already encoded. */
  body: Uint8Array | undefined;
  /** Aborts when the caller gives up or the client closes. */
  signal: AbortSignal;
}

/** A reply that has been read to its end, whatever its status. */
export interface Reply {
  /** The HTTP status. */
  status: number;
  /** Names are in lower case. */
  headers: Record<string, string>;
  /** Decompressed, and not yet parsed. */
  body: Uint8Array;
}

export type Send = (call: Call) => Promise<Reply>;

/** A layer around every call. */
export type Middleware = (next: Send) => Send;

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
