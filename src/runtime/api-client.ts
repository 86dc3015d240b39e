import type { ApiClient, Future, Operation, RequestOptions } from "../generated/client.js";
import { withSignals } from "./core/abort.js";
import { holdProcess } from "./core/async.js";
import { resolveConfig } from "./core/config.js";
import { invalid } from "./core/errors.js";
import type { Listener, TinkerEvents } from "./core/events.js";
import { CLIENT_OPTIONS, type ClientOptions } from "./core/options.js";
import { captureOptions, optionsSchema } from "./core/validation.js";
import { BillingPause, OutageRetryPolicy } from "./http/retry-policy.js";
import { Transport } from "./http/transport.js";
import { flagsFrom } from "./session/handshake.js";
import { Poller } from "./session/poll.js";

/** What the endpoint functions take first. It owns connections, so close it when it is done. */
export interface Client extends ApiClient, AsyncDisposable {
  /** Subscribes to an event, and returns the function that unsubscribes. */
  on<Name extends keyof TinkerEvents>(event: Name, listener: Listener<Name>): () => void;
  /** Sends the telemetry that is queued, if telemetry is on. It takes five seconds at most, and never fails. */
  flushTelemetry(): Promise<void>;
  /** Fails the calls that are pending, and closes the connections. */
  close(): Promise<void>;
}

const { attemptTimeoutMs, maxRetries } = CLIENT_OPTIONS;
const WAIT_OPTIONS = optionsSchema({ headers: {}, attemptTimeoutMs });
const REQUEST_OPTIONS = optionsSchema({ headers: {}, attemptTimeoutMs, maxRetries });

const parts = new WeakMap<Client, { transport: Transport; poller: Poller }>();

/** A client for the endpoint functions. It opens no session, and sends nothing but the calls made with it. */
export function createClient(options: ClientOptions = {}): Client {
  const transport = new Transport(resolveConfig(options, CLIENT_OPTIONS));
  const { events, config } = transport;
  const client: Client = {
    call: async <Reply>(operation: Operation, params: object, given: RequestOptions = {}): Promise<Reply> => {
      const options = captureOptions(given, REQUEST_OPTIONS);
      return run(transport, options, (signal) => transport.call(operation, params, { ...options, signal }));
    },
    on: (event, listener) => events.on(event, listener),
    flushTelemetry: async () => transport.reporter?.flush(),
    close: () => transport.close(),
    [Symbol.asyncDispose]: () => transport.close(),
  };
  const flags = flagsFrom({});
  const billing = new BillingPause(events, flags.billing_exception_max_pause_duration_sec * 1000);
  const patience = new OutageRetryPolicy({ events, outageMs: config.outageMs, billing, isServerUp: () => false });
  parts.set(client, {
    transport,
    poller: new Poller(transport, patience, flags),
  });
  return client;
}

/** Polls until accepted work has ended, and gives its result. It rides out faults for up to `outageMs`. */
export async function waitForResult<Result>(
  client: Client,
  future: Future<Result>,
  options: Omit<RequestOptions, "maxRetries"> = {},
): Promise<Result> {
  const own = parts.get(client);
  if (!own) throw invalid("waitForResult takes a client from createClient first.");
  if (typeof future?.request_id !== "string") {
    throw invalid("waitForResult takes the future that an endpoint function resolved with. Is an await missing?");
  }
  const captured = captureOptions(options, WAIT_OPTIONS);
  return run(own.transport, captured, (signal) => own.poller.wait(future, { ...captured, signal }));
}

const run = <T>(
  transport: Transport,
  { signal }: RequestOptions,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> => holdProcess(() => withSignals([signal, transport.signal], task));
