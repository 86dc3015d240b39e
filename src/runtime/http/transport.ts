import type { ApiClient, Operation, RequestOptions } from "../../generated/client.js";
import { once } from "../core/async.js";
import type { Config } from "../core/config.js";
import { VERSION } from "../core/config.js";
import { closedError, invalid } from "../core/errors.js";
import { Events } from "../core/events.js";
import { lowerCaseHeaders } from "../core/headers.js";
import type { Context, Handler, Layer } from "./call.js";
import { Credentials } from "./credentials.js";
import { sendByFetch } from "./fetch.js";
import { auth } from "./middleware/auth.js";
import { decode } from "./middleware/decode.js";
import { redirect } from "./middleware/redirect.js";
import { retry } from "./middleware/retry.js";
import type { Router } from "./middleware/routing.js";
import { telemetry } from "./middleware/telemetry.js";
import { tracing } from "./middleware/tracing.js";
import { userLayers } from "./middleware/user.js";
import { Reporter } from "./reporter.js";
import { request } from "./request.js";
import { type RetryPolicy, shortPolicy } from "./retry-policy.js";

/** How the clients ask for more than an endpoint's defaults. */
export interface CallConfig {
  /** Makes the policy for each call. */
  policy?: () => RetryPolicy;
  reserved?: boolean;
  polling?: boolean;
  background?: boolean;
}

/** Shorter secrets are placeholders, and taking them out would garble ordinary words. */
const SHORTEST_SECRET = 6;
/** Also one that is not yet known, because the reply that brought it was cut. */
const JWT = /\beyJ[\w-]+\.[\w.-]+/g;

/** Of `Bearer abc`, the secret is `abc`. */
const secretsIn = (headers: Readonly<Record<string, string>>): string[] =>
  Object.keys(headers)
    .filter((name) => /authorization|cookie|key|secret|token/.test(name) && name !== "x-idempotency-key")
    .map((name) => headers[name]?.split(" ").at(-1) ?? "");

/** One client's way to one server. It does not keep the process alive; the calls that users make see to that. */
export class Transport implements ApiClient {
  readonly events: Events;
  readonly credentials: Credentials;
  /** For the requests that a client makes of its own accord. */
  readonly background: ApiClient = this.via({ background: true });
  /** There only if telemetry is on. */
  readonly reporter: Reporter | undefined;
  readonly #config: Config;
  readonly #send: Handler;
  readonly #closing = new AbortController();
  #router: Router | undefined;
  #firstContact = true;

  constructor(config: Config) {
    this.#config = config;
    this.events = new Events(config.logger);
    this.credentials = new Credentials(config.credential, this.events);
    this.reporter = config.telemetry ? new Reporter(this.background, this.events, config.protocolVersion) : undefined;
    const layers: Layer[] = [
      // Outermost, so that a call makes one pair of events, for its final outcome.
      telemetry(this.events),
      tracing,
      decode,
      userLayers(config.middleware),
      retry(this.events),
      // Inside retry, so that each attempt has the current token, and outside redirect, which strips it.
      auth(this.credentials, { accept: "application/json", "user-agent": `tinkex/${VERSION}`, ...config.headers }),
      redirect,
    ];
    const last = config.fetch ? sendByFetch(config.fetch, config.maxReplyBytes) : this.#sendByPool();
    this.#send = layers.reduceRight((next, layer) => layer(next), last);
  }

  get config(): Config {
    return this.#config;
  }

  /** Aborts when the client is closed. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  /** A client for endpoint functions whose calls are made in the given manner. */
  via(manner: CallConfig): ApiClient {
    return { call: (operation, params, options) => this.call(operation, params, options, manner) };
  }

  /** A given signal has to abort no later than `this.signal` does. */
  async call<Reply>(
    operation: Operation,
    params: object,
    options: RequestOptions = {},
    manner: CallConfig = {},
  ): Promise<Reply> {
    const { baseUrl, userMetadata, attemptTimeoutMs, maxRetries, waitsWhileBusy } = this.#config;
    const { id, method, pool, timeoutMs = Infinity } = operation;
    const { signal = this.signal, headers } = options;
    // A renewal falls back on the current token, and must not hold up requests and heartbeats for 30 s.
    const isBackground = manner.background || (id === "createAuthToken" && this.credentials.newest !== undefined);
    let context: Context | undefined;
    await request(baseUrl, operation, params, headers && lowerCaseHeaders(headers, invalid), (built) => {
      const query = built.url.indexOf("?");
      const path = built.url.slice(baseUrl.length, query < 0 ? undefined : query);
      const secrets = operation.secrets.flatMap(
        (name) => Reflect.get(params, name) ?? built.headers[name.toLowerCase()] ?? [],
      );
      context = {
        operation,
        event: { operation: id, method, path, pool, baseUrl, userMetadata },
        policy: manner.policy?.() ?? shortPolicy(options.maxRetries ?? (operation.retry === "none" ? 0 : maxRetries)),
        waitsWhileBusy: waitsWhileBusy && options.maxRetries === undefined && !isBackground,
        attemptTimeoutMs: options.attemptTimeoutMs ?? Math.min(attemptTimeoutMs, timeoutMs),
        reserved: manner.reserved ?? false,
        polling: manner.polling ?? false,
        background: manner.background ?? false,
        firstContact: this.#firstContact,
        secrets,
        redact: (text) => this.redact(text, [...secrets, ...secretsIn(built.headers)]),
        attempts: 0,
      };
      return this.#send(
        { operation: id, method, url: built.url, headers: built.headers, body: built.body, signal },
        context,
      );
    });
    this.#firstContact = false;
    const value = context?.parsed?.value;
    return (operation.future ? Object.assign(value as object, { operation: id }) : value) as Reply;
  }

  redact(text: string, more: readonly string[] = []): string {
    const secrets = [...this.credentials.secrets, ...secretsIn(this.#config.headers), ...more];
    return secrets.reduce<string>(
      (clean, secret = "") => (secret.length < SHORTEST_SECRET ? clean : clean.replaceAll(secret, "[redacted]")),
      text.replace(JWT, "[redacted]"),
    );
  }

  async close(): Promise<void> {
    if (this.reporter && !this.signal.aborted) await this.reporter.flush();
    this.#closing.abort(closedError());
    await this.#router?.close();
  }

  /** undici takes longer to load than the rest of the package, and a client with its own `fetch` never needs it. */
  #sendByPool(): Handler {
    const load = once(async () => new (await import("./middleware/routing.js")).Router(this.#config));
    const loadAndSend: Handler = async (call, context) => {
      this.#router = await load();
      this.signal.throwIfAborted();
      return this.#router.send(call, context);
    };
    return (call, context) =>
      this.#router && !this.signal.aborted ? this.#router.send(call, context) : loadAndSend(call, context);
  }
}
