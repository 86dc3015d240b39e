import type { CallOptions } from "../../generated/client.js";
import { abortable, withSignals } from "../core/abort.js";
import { once } from "../core/async.js";
import { closedError } from "../core/errors.js";
import type { Transport } from "../http/transport.js";
import { finish } from "../session/closing.js";
import type { Flags } from "../session/handshake.js";
import { Session } from "../session/session.js";
import { Workload } from "../session/workload.js";

/** What one call of a `RestClient` works with. */
export interface Scope {
  transport: Transport;
  /** For endpoint functions. The signal aborts with the user's, and when the client closes. */
  options: CallOptions & { signal: AbortSignal };
  /** Does the handshake if it has not been done. It comes before the first request, and after the local checks. */
  ready(): Promise<Flags>;
}

/** Runs a task in a session of its own, for the few requests that need one, and tells the server how it ended. */
export async function withSession<T>(scope: Scope, task: (session: Session) => Promise<T>): Promise<T> {
  const { transport, options } = scope;
  const stop = new AbortController();
  const flags = await scope.ready();
  return withSignals([options.signal, stop.signal], async (signal) => {
    const session = await Session.open({ transport, work: new Workload(undefined), signal }, flags);
    let status: "success" | "errored" = "errored";
    try {
      const result = await task(session);
      status = "success";
      return result;
    } finally {
      stop.abort();
      await finish(session, options.signal.aborted ? "interrupted" : status, null);
    }
  });
}

/** The pending calls of a `RestClient`. */
export class Calls {
  readonly #work: Workload;
  readonly #stop = new AbortController();

  constructor(
    readonly transport: Transport,
    private readonly flags: () => Promise<Flags>,
    private readonly ownsTransport: boolean,
  ) {
    this.#work = new Workload(transport.reporter);
  }

  run<T>(method: string, { signal: given, headers }: CallOptions, task: (scope: Scope) => Promise<T>): Promise<T> {
    const { transport } = this;
    return this.#work.run(method, () =>
      withSignals([given, this.#stop.signal, transport.signal], (signal) =>
        task({ transport, options: { signal, headers }, ready: () => abortable(this.flags(), signal) }).catch(
          (error: unknown) => {
            signal.throwIfAborted();
            throw error;
          },
        ),
      ),
    );
  }

  /** The connections outlive the calls, which need them to remove their temporary exports. */
  readonly close = once(async (): Promise<void> => {
    this.#work.closing = true;
    this.#stop.abort(closedError());
    await this.#work.drained();
    if (this.ownsTransport) await this.transport.close();
  });
}
