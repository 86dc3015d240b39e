import type { CallOptions, Schema } from "../../generated/client.js";
import { type OperationId, operations } from "../../generated/operations.js";
import { schemas } from "../../generated/schemas.js";
import { abortable, withSignals } from "../core/abort.js";
import { once } from "../core/async.js";
import { closedError, invalid } from "../core/errors.js";
import { copyOf } from "../core/json.js";
import { assertValid, COUNT, FLAG, FUNCTION, objectOf, paramsSchema, resolve, TEXT } from "../core/validation.js";
import type { Transport } from "../http/transport.js";
import type { Flags } from "../session/handshake.js";
import { freeSlots } from "../session/models.js";
import { finish, Session } from "../session/session.js";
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
      await Promise.all([freeSlots(session), finish(session, options.signal.aborted ? "interrupted" : status, null)]);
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

/** The generated schemas of the path, query and body of these endpoints, as one object. */
function endpointSchema(...ids: OperationId[]): Schema {
  const parts = ids.flatMap((id) => [operations[id].urlParams ?? {}, resolve(operations[id].body ?? {})]);
  return {
    type: ["object"],
    properties: Object.assign({}, ...parts.map((part) => part.properties)),
    required: parts.flatMap((part) => part.required ?? []),
  };
}

const optional = (schema: Schema): Schema => ({ ...schema, required: [] });
const list = (schema: Schema): Schema => paramsSchema(schema, ["cursor"], { limit: COUNT });
const byPath = (id: OperationId, omitted = ["training_run_id", "kind", "name"]): Schema =>
  paramsSchema(endpointSchema(id), omitted, { path: TEXT }, ["path"]);
const DOWNLOAD = { overwrite: FLAG, onProgress: FUNCTION };

/** How a method's params differ from its endpoint's. A method that is not listed takes exactly those of the spec. */
const ADAPTED = {
  whoami: objectOf({}),
  listTrainingRuns: list(endpointSchema("listTrainingRuns")),
  listCheckpoints: list(optional(endpointSchema("listCheckpoints", "listUserCheckpoints"))),
  searchCheckpoints: list(endpointSchema("searchCheckpoints")),
  listSessions: list(endpointSchema("listSessions")),
  searchSessions: list(endpointSchema("searchSessions")),
  getTrainingRun: {
    ...optional(byPath("getTrainingRun", [])),
    oneOf: [{ required: ["training_run_id"] }, { required: ["path"] }],
  },
  getCheckpoint: objectOf({ path: TEXT }),
  getWeightsInfo: byPath("getWeightsInfo", ["tinker_path"]),
  deleteCheckpoint: byPath("deleteCheckpoint"),
  publishCheckpoint: byPath("publishCheckpoint"),
  unpublishCheckpoint: byPath("unpublishCheckpoint"),
  setCheckpointTtl: byPath("setCheckpointTtl"),
  getExternalWeightsUrls: byPath("getExternalWeightsUrls"),
  copyWeights: byPath("copyWeights", ["source_path", "session_id", "model_seq_id"]),
  downloadCheckpoint: objectOf({ path: TEXT, directory: TEXT }, DOWNLOAD),
  uploadCheckpoint: paramsSchema(
    optional(endpointSchema("startExternalWeightsUpload")),
    ["supports_urls_v2"],
    { directory: TEXT, lora_config: optional(schemas.LoraConfig), onProgress: FUNCTION },
    ["directory"],
  ),
  downloadSessionTrace: paramsSchema(endpointSchema("exportSessionTrace"), [], { file: TEXT, ...DOWNLOAD }, ["file"]),
  // `billingSpan` checks these two, which may also be dates.
  getBillingUsage: paramsSchema(endpointSchema("getBillingUsage"), [], { starting_on: {}, ending_before: {} }),
} satisfies Record<string, Schema>;

export type Method = keyof typeof ADAPTED | OperationId;

/** Validates params and copies them. Only the prefix of `path` is checked here, because servers differ in the rest. */
export function capture<Params extends object>(method: Method, params: Params): Params {
  assertValid(Reflect.get(ADAPTED, method) ?? endpointSchema(method as OperationId), params, "");
  if ((params as { path?: string }).path?.startsWith("tinker://") === false) {
    throw invalid("path must be a tinker:// path.", { param: "path", hint: "Use the path that a save returned." });
  }
  return copyOf(params);
}
