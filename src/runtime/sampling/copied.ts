// On a server with `shared` samplers, sampling loads a sampler's weights into the model that saved them. So each sampler
// gets a model of its own, which is loaded from a training checkpoint and never trained.
import type { CallOptions, Schemas } from "../../generated/client.js";
import { abortable } from "../core/abort.js";
import { TinkerError } from "../core/errors.js";
import { TEMPORARY } from "../servers/capabilities.js";
import { deleteTemporary, load, unload } from "../session/models.js";
import { SAMPLER, submitSave } from "../session/saves.js";
import type { Session } from "../session/session.js";
import type { Copy } from "../session/slots.js";
import { openSampler, type SamplerSource } from "./create.js";
import type { SampleRequest } from "./request.js";
import { Sampler } from "./sampler.js";

interface Loaded {
  modelId: string;
  baseModel: string | undefined;
  samplerPath: string;
  samplerId: string;
  sampler: Sampler;
}

/** The weights of a checkpoint, from when they begin to load until they are unloaded. */
class LoadedCopy implements Copy {
  readonly ready: Promise<Loaded>;
  /** Whether new samples need another copy. */
  isRetired = false;
  readonly #samples = new Set<Promise<unknown>>();
  #unloaded: Promise<void> | undefined;

  constructor(
    private readonly session: Session,
    path: string,
    headers: CallOptions["headers"],
  ) {
    this.ready = session.slots.take(session.signal, () => this.#load(path, headers));
    // Whoever awaits it gets the error, and the next sample tries again.
    this.ready.catch(() => {
      this.isRetired = true;
    });
  }

  get isIdle(): boolean {
    return this.#samples.size === 0;
  }

  async sample(request: SampleRequest, options: CallOptions): Promise<Schemas["SampleResponse"]> {
    const { copies } = this.session.slots;
    if (copies.delete(this)) copies.add(this);
    const result = abortable(this.ready, options.signal).then(({ sampler }) => sampler.sample(request, options));
    this.#samples.add(result);
    return result.finally(() => this.#samples.delete(result));
  }

  unload(): Promise<void> {
    const { session } = this;
    this.isRetired = true;
    this.#unloaded ??= (async () => {
      const [loaded] = await Promise.allSettled([this.ready, ...this.#samples]);
      try {
        if (loaded.status === "rejected") return;
        await unload(session, loaded.value.modelId, { signal: session.signal });
        await deleteTemporary(session, loaded.value.samplerPath, session.signal);
      } finally {
        session.slots.copies.delete(this);
      }
    })();
    return this.#unloaded;
  }

  async #load(path: string, headers: CallOptions["headers"]): Promise<Loaded> {
    const { session } = this;
    const options = { signal: session.signal, headers };
    const { id: modelId, nextSeqId: seq_id, baseModel } = await load(session, { path, optimizer: false }, options);
    const request = { model_id: modelId, seq_id, path: `${TEMPORARY}sampler` };
    const { path: samplerPath } = await (await submitSave(session, SAMPLER, request, true, headers))(session.signal);
    session.slots.temporary.add(samplerPath);
    const { id: samplerId } = await openSampler(session, { model_path: samplerPath }, options);
    session.slots.copies.add(this);
    return { modelId, baseModel, samplerPath, samplerId, sampler: new Sampler(session, samplerId, 0) };
  }
}

/** Opens a sampler on a training checkpoint. If that is one of the session's temporary ones, closing deletes it. */
export async function openCopiedSampler(
  session: Session,
  path: string,
  { signal, headers }: CallOptions,
): Promise<Pick<SamplerSource, "id" | "cloneId" | "baseModel" | "sampler" | "share" | "close">> {
  let copy = new LoadedCopy(session, path, headers);
  let { samplerId: id, baseModel } = await abortable(copy.ready, signal);
  let isClosed = false;
  return {
    id,
    cloneId: 0,
    baseModel,
    sampler: {
      async sample(request, options) {
        if (isClosed) throw new TinkerError("The sampler is closed.", { code: "closed" });
        if (copy.isRetired) copy = new LoadedCopy(session, path, headers);
        const used = copy;
        const result = await used.sample(request, options);
        if (used === copy) ({ samplerId: id } = await used.ready);
        return result;
      },
    },
    share() {
      // Another process cannot load it again, so it is no longer unloaded to make room.
      session.slots.copies.delete(copy);
      return id;
    },
    async close() {
      isClosed = true;
      await copy.unload();
      await deleteTemporary(session, path, session.signal);
    },
  };
}
