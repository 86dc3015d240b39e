import type { CallOptions } from "../../generated/client.js";
import { abortable, withSignals } from "../core/abort.js";
import { once } from "../core/async.js";
import { closedError } from "../core/errors.js";
import type { Transport } from "../http/transport.js";
import { finish } from "../session/closing.js";
import type { Flags } from "../session/handshake.js";
import { Session } from "../session/session.js";
import { Workload } from "../session/workload.js";

/** The context of one `RestClient` call. */
export interface Scope {
  transport: Transport;
  /** For endpoint functions. The signal aborts with the user's, and when the client closes. */
  options: CallOptions & { signal: AbortSignal };
  /** Completes the handshake, once per client. Call it after the local checks and before the first request. */
  ready(): Promise<Flags>;
}

/** Runs a task in a temporary session, for the few requests that need one, and tells the server how it ended. */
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

  /** The connections close last, because aborted calls need them to delete their temporary exports. */
  readonly close = once(async (): Promise<void> => {
    this.#work.closing = true;
    this.#stop.abort(closedError());
    await this.#work.drained();
    if (this.ownsTransport) await this.transport.close();
  });
}
