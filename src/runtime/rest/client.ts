import type { CallOptions, Schemas } from "../../generated/client.js";
import type { EndpointParams } from "../../generated/endpoints.js";
import * as api from "../../generated/endpoints.js";
import { once } from "../core/async.js";
import { resolveConfig } from "../core/config.js";
import type { Listener, TinkerEvents } from "../core/events.js";
import { CLIENT_OPTIONS, type ClientOptions } from "../core/options.js";
import { captureOptions } from "../core/validation.js";
import { Transport } from "../http/transport.js";
import { type Flags, handshake } from "../session/handshake.js";
import { Calls, capture, type Method, type Scope } from "./calls.js";
import { downloadCheckpoint, downloadTrace, exportTrace } from "./download.js";
import * as lists from "./lists.js";
import {
  change,
  copy,
  deleteCheckpoint,
  findCheckpoint,
  findRun,
  type Identity,
  splitPath,
  whoami,
} from "./methods.js";
import type {
  CheckpointEndpointParams,
  CheckpointParams,
  CopyWeightsParams,
  DownloadCheckpointParams,
  DownloadedCheckpoint,
  DownloadSessionTraceParams,
  GetAuditLogParams,
  GetBillingUsageParams,
  GetTrainingRunParams,
  ListCheckpointsParams,
  ListSessionsParams,
  ListTrainingRunsParams,
  SearchCheckpointsParams,
  SearchSessionsParams,
  UploadCheckpointParams,
} from "./params.js";
import { billingSpan } from "./times.js";
import { uploadCheckpoint } from "./upload.js";

/** Lets `restOn` pass a transport to the constructor without changing its public signature. */
const borrowed = new WeakMap<ClientOptions, Calls>();

/** A client that shares another client's connections, events and handshake. Closing it ends only its own calls. */
export function restOn(transport: Transport, flags: () => Promise<Flags>): RestClient {
  const options = {};
  borrowed.set(options, new Calls(transport, flags, false));
  return new RestClient(options);
}

/** Everything that needs no session: runs, checkpoints and their files, sessions, audit and billing. */
export class RestClient implements AsyncDisposable {
  readonly #calls: Calls;

  /** Checks the options and reads the environment. It sends nothing. */
  constructor(options: ClientOptions = {}) {
    this.#calls = borrowed.get(options) ?? connect(options);
  }

  /** The base models that the server offers. */
  getServerCapabilities(
    params: EndpointParams["getServerCapabilities"] = {},
    options?: CallOptions,
  ): Promise<Schemas["ServerCapabilities"]> {
    return this.#request("getServerCapabilities", params, options, api.getServerCapabilities);
  }

  /** The owner of this client's credential. */
  whoami(params: Record<string, never> = {}, options?: CallOptions): Promise<Identity> {
    return this.#online("whoami", params, options, whoami);
  }

  /** The user's training runs. */
  listTrainingRuns(params: ListTrainingRunsParams = {}, options?: CallOptions): AsyncIterable<Schemas["TrainingRun"]> {
    return this.#list("listTrainingRuns", params, options, lists.trainingRuns);
  }

  /** Describes a run. */
  getTrainingRun(params: GetTrainingRunParams, options?: CallOptions): Promise<Schemas["TrainingRun"]> {
    return this.#online("getTrainingRun", params, options, findRun);
  }

  /** The checkpoints of one run, or all of the user's. */
  listCheckpoints(params: ListCheckpointsParams = {}, options?: CallOptions): AsyncIterable<Schemas["Checkpoint"]> {
    return this.#list("listCheckpoints", params, options, lists.checkpoints);
  }

  /** The checkpoints that match, newest first. The service marks this as experimental. */
  searchCheckpoints(params: SearchCheckpointsParams = {}, options?: CallOptions): AsyncIterable<Schemas["Checkpoint"]> {
    return this.#list("searchCheckpoints", params, options, lists.matchingCheckpoints);
  }

  /** Describes a checkpoint. One that its run does not list fails with status 404. */
  getCheckpoint(params: CheckpointParams, options?: CallOptions): Promise<Schemas["Checkpoint"]> {
    return this.#online("getCheckpoint", params, options, findCheckpoint);
  }

  /** The base model and LoRA settings of a checkpoint, which may be another user's public one. */
  getWeightsInfo(
    params: CheckpointEndpointParams<"getWeightsInfo">,
    options?: CallOptions,
  ): Promise<Schemas["WeightsInfo"]> {
    return this.#request("getWeightsInfo", params, options, (client, { path, ...others }, linked) =>
      api.getWeightsInfo(client, { ...others, tinker_path: path }, linked),
    );
  }

  /** Deletes a checkpoint permanently. */
  deleteCheckpoint(params: CheckpointEndpointParams<"deleteCheckpoint">, options?: CallOptions): Promise<void> {
    return this.#online("deleteCheckpoint", params, options, (scope, given) =>
      deleteCheckpoint(scope, splitPath(given)),
    );
  }

  /** Lets every Tinker user read a checkpoint. One that is public already fails with status 409. */
  publishCheckpoint(params: CheckpointEndpointParams<"publishCheckpoint">, options?: CallOptions): Promise<void> {
    return this.#online("publishCheckpoint", params, options, (scope, given) =>
      change(scope, api.publishCheckpoint, splitPath(given), 409),
    );
  }

  /** Makes a checkpoint private again. One that is private already fails with status 409. */
  unpublishCheckpoint(params: CheckpointEndpointParams<"unpublishCheckpoint">, options?: CallOptions): Promise<void> {
    return this.#online("unpublishCheckpoint", params, options, (scope, given) =>
      change(scope, api.unpublishCheckpoint, splitPath(given), 409),
    );
  }

  /** Sets a checkpoint to expire `ttl_seconds` from now. Null keeps it indefinitely. */
  setCheckpointTtl(params: CheckpointEndpointParams<"setCheckpointTtl">, options?: CallOptions): Promise<void> {
    return this.#request("setCheckpointTtl", params, options, (client, given, linked) =>
      api.setCheckpointTtl(client, splitPath(given), linked),
    );
  }

  /**
   * Copies a checkpoint into a project, and returns the copy's path. Without a project, a temporary session is opened to
   * own the copy. The copy does not inherit the expiry.
   */
  copyWeights(params: CopyWeightsParams, options?: CallOptions): Promise<{ path: string }> {
    return this.#online("copyWeights", params, options, copy);
  }

  /** Signed URLs for the files of an `external_weights` checkpoint. */
  getExternalWeightsUrls(
    params: CheckpointEndpointParams<"getExternalWeightsUrls">,
    options?: CallOptions,
  ): Promise<Schemas["ExternalWeightsUrls"]> {
    return this.#request("getExternalWeightsUrls", params, options, (client, given, linked) =>
      api.getExternalWeightsUrls(client, splitPath(given), linked),
    );
  }

  /**
   * Writes a checkpoint's files to a folder, which appears only when it is complete. A `weights` checkpoint is first
   * exported in a temporary session.
   */
  downloadCheckpoint(params: DownloadCheckpointParams, options?: CallOptions): Promise<DownloadedCheckpoint> {
    return this.#run("downloadCheckpoint", params, options, downloadCheckpoint);
  }

  /** Creates a checkpoint from an adapter's folder, and returns its path. The service marks this as experimental. */
  uploadCheckpoint(params: UploadCheckpointParams, options?: CallOptions): Promise<{ path: string }> {
    return this.#run("uploadCheckpoint", params, options, uploadCheckpoint);
  }

  /** The ids of the user's sessions. */
  listSessions(params: ListSessionsParams = {}, options?: CallOptions): AsyncIterable<string> {
    return this.#list("listSessions", params, options, lists.sessions);
  }

  /** The sessions that match, newest first. The service marks this as experimental. */
  searchSessions(params: SearchSessionsParams = {}, options?: CallOptions): AsyncIterable<Schemas["SessionSummary"]> {
    return this.#list("searchSessions", params, options, lists.matchingSessions);
  }

  /** The runs and samplers of a session. */
  getSession(params: EndpointParams["getSession"], options?: CallOptions): Promise<Schemas["SessionDetail"]> {
    return this.#request("getSession", params, options, api.getSession);
  }

  /** Moves a session into a project. The project cannot be cleared afterwards. */
  assignSessionProject(params: EndpointParams["assignSessionProject"], options?: CallOptions): Promise<void> {
    return this.#request("assignSessionProject", params, options, api.assignSessionProject);
  }

  /** Describes a sampler. */
  getSampler(params: EndpointParams["getSampler"], options?: CallOptions): Promise<Schemas["Sampler"]> {
    return this.#request("getSampler", params, options, api.getSampler);
  }

  /** Waits until a session's Perfetto trace has been written, and returns a signed URL that lasts about an hour. */
  exportSessionTrace(params: EndpointParams["exportSessionTrace"], options?: CallOptions): Promise<{ url: string }> {
    return this.#online("exportSessionTrace", params, options, exportTrace);
  }

  /** Exports a session's trace to a file, which appears only when it is complete. Returns its absolute path. */
  downloadSessionTrace(params: DownloadSessionTraceParams, options?: CallOptions): Promise<{ file: string }> {
    return this.#run("downloadSessionTrace", params, options, downloadTrace);
  }

  /** One UTC day of the organization's audit log. Needs the admin role. */
  getAuditLog(params: GetAuditLogParams = {}, options?: CallOptions): Promise<Schemas["AuditLog"]> {
    return this.#request("getAuditLog", params, options, api.getAuditLog);
  }

  /** Usage by the hour. Needs the billing role, and lags by hours. */
  getBillingUsage(params: GetBillingUsageParams, options?: CallOptions): Promise<Schemas["BillingUsage"]> {
    return this.#run("getBillingUsage", params, options, async (scope, given) => {
      const span = billingSpan(given);
      await scope.ready();
      return api.getBillingUsage(scope.transport, span, scope.options);
    });
  }

  /** The storage that checkpoints currently use. Needs the billing role, and lags by 1 to 2 hours. */
  getCheckpointStorageUsage(
    params: EndpointParams["getCheckpointStorageUsage"] = {},
    options?: CallOptions,
  ): Promise<Schemas["StorageUsage"]> {
    return this.#request("getCheckpointStorageUsage", params, options, api.getCheckpointStorageUsage);
  }

  /** Subscribes to an event, and returns the function that unsubscribes. */
  on<Name extends keyof TinkerEvents>(event: Name, listener: Listener<Name>): () => void {
    return this.#calls.transport.events.on(event, listener);
  }

  /** Sends the telemetry that is queued, if telemetry is on. It takes five seconds at most, and never fails. */
  async flushTelemetry(): Promise<void> {
    await this.#calls.transport.reporter?.flush();
  }

  /**
   * Rejects the pending calls, waits for their cleanup, and closes the connections. `service.rest` uses the service's
   * connections, which stay open.
   */
  close(): Promise<void> {
    return this.#calls.close();
  }

  /** The same as `close()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs a call without the handshake, for a task that has local checks to make first. */
  async #run<P extends object, T>(method: Method, params: P, options: Options, task: Task<P, T>): Promise<T> {
    const captured = capture(method, params);
    return this.#calls.run(method, captureOptions(options === undefined ? {} : options), (scope) =>
      task(scope, captured),
    );
  }

  #online<P extends object, T>(method: Method, params: P, options: Options, task: Task<P, T>): Promise<T> {
    return this.#run(method, params, options, (scope, given) => scope.ready().then(() => task(scope, given)));
  }

  #request<P extends object, T>(method: Method, params: P, options: Options, send: lists.Endpoint<P, T>): Promise<T> {
    return this.#online(method, params, options, (scope, given) => send(scope.transport, given, scope.options));
  }

  async *#list<P extends object, Item>(
    method: Method,
    params: P,
    options: CallOptions = {},
    items: lists.List<P, Item>,
  ): AsyncIterable<Item> {
    const captured = captureOptions(options);
    const send: lists.SendRequest = (endpoint, request) =>
      this.#calls.run(method, captured, async (scope) => {
        await scope.ready();
        return endpoint(scope.transport, request, scope.options);
      });
    for await (const item of items(send, capture(method, params))) {
      captured.signal?.throwIfAborted();
      yield item;
    }
  }
}

type Options = CallOptions | undefined;
type Task<P, T> = (scope: Scope, params: P) => Promise<T>;

function connect(options: ClientOptions): Calls {
  const transport = new Transport(resolveConfig(options, CLIENT_OPTIONS));
  const flags = once(() => handshake(transport));
  return new Calls(transport, flags, true);
}
