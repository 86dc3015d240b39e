/** What went wrong, for programs to branch on. Later releases may add codes. */
export type TinkerErrorCode =
  | "config"
  | "validation"
  | "connection"
  | "timeout"
  | "api_status"
  | "invalid_response"
  | "unsupported_version"
  | "request_failed"
  | "result_expired"
  | "training_halted"
  | "session_ended"
  | "tokenizer"
  | "file"
  | "closed";

/** Whose fault a failure is. */
export type TinkerErrorCategory = "user" | "server" | "unknown";

export interface TinkerErrorDetails {
  code: TinkerErrorCode;
  category?: TinkerErrorCategory | undefined;
  status?: number | undefined;
  method?: string | undefined;
  path?: string | undefined;
  requestId?: string | undefined;
  retryAfterMs?: number | undefined;
  data?: unknown;
  cause?: unknown;
}

const USER_CODES: readonly TinkerErrorCode[] = ["config", "validation", "unsupported_version", "closed"];

/** Every failure that tinkex reports. The message says what failed and what to do next. */
export class TinkerError extends Error {
  /** What went wrong, for programs to branch on. */
  declare readonly code: TinkerErrorCode;
  /** Whose fault it is. */
  declare readonly category: TinkerErrorCategory;
  /** The HTTP status, if the server answered. */
  declare readonly status?: number;
  /** The request's HTTP method. */
  declare readonly method?: string;
  /** The request's path below the base URL. */
  declare readonly path?: string;
  /** The server's id for the work or the request. */
  declare readonly requestId?: string;
  /** How long the server asked the client to wait. */
  declare readonly retryAfterMs?: number;
  /** The server's reply: parsed if it was JSON, else its text. */
  declare readonly data?: unknown;

  constructor(message: string, { cause, category, ...details }: TinkerErrorDetails) {
    super(message, cause === undefined ? undefined : { cause });
    this.category = category ?? (USER_CODES.includes(details.code) ? "user" : "unknown");
    for (const [key, value] of Object.entries(details)) if (value !== undefined) Reflect.set(this, key, value);
  }

  static {
    TinkerError.prototype.name = "TinkerError";
  }
}

/** A copy with other words or details. Errors are shared between calls, so they are never changed in place. */
export const reword = (error: TinkerError, message: string, details?: Partial<TinkerErrorDetails>): TinkerError =>
  new TinkerError(message, { ...error, cause: error.cause, ...details });

export const invalid = (message: string): TinkerError => new TinkerError(message, { code: "validation" });

export const misconfigured = (message: string): TinkerError => new TinkerError(message, { code: "config" });

export const closedError = (): TinkerError =>
  new TinkerError("The client is closed. Create a new one to go on.", { code: "closed" });

export const hasStatus = (error: unknown, ...statuses: number[]): error is TinkerError =>
  error instanceof TinkerError && statuses.includes(error.status ?? 0);

/** Where the advice begins in the message of a gradient call that has failed. */
export const HALTED = "The accumulated gradients are in doubt, so this client has halted.";

/** What may be passed on to a service or a trace. A halt quotes its cause, which may be an error of the user's own. */
export const shareableMessage = ({ code, message }: TinkerError): string =>
  code === "training_halted" ? "An earlier gradient call failed." : message;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
