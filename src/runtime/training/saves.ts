import type { CallOptions } from "../../generated/client.js";
import { invalid } from "../core/errors.js";
import { copyOf } from "../core/json.js";
import { assertValid } from "../core/validation.js";
import { type NamedSave, type Saved, type SaveKind, submitSave } from "../session/saves.js";
import type { Session } from "../session/session.js";
import type { TrainingQueue } from "./queue.js";

/** The named saves of one model. */
export class Saves {
  readonly #taken = new Set<string>();

  constructor(
    private readonly session: Session,
    private readonly queue: TrainingQueue,
    private readonly modelId: string,
  ) {}

  save<Result extends { path?: string | null }>(
    kind: SaveKind<Result>,
    params: NamedSave & { overwrite?: boolean | undefined },
    options: CallOptions,
  ): Promise<Saved<Result>> {
    const { queue, modelId: model_id } = this;
    assertValid(kind.params, params, "");
    const { name, ...fields } = copyOf(params);
    if (/^\.\.?$|[/\\\p{Cc}]/u.test(name)) throw invalid("name must be a bare name, such as step-100, and not a path.");
    const id = `${kind.folder}/${name}`;
    let fresh = !this.#taken.has(id);
    // The server's refusal would come after the save had taken a number, which can stall the whole run.
    if (!fresh && !fields.overwrite) {
      const remedy = kind.params.properties?.overwrite ? "Choose another, or pass overwrite: true." : "Choose another.";
      throw invalid(`The name ${name} is already used by a ${kind.method} in this run. ${remedy}`);
    }
    this.#taken.add(id);

    const submit = async (seqId: (index: number) => number) => {
      const seq_id = seqId(0);
      const collect = await submitSave(
        this.session,
        kind,
        { ...fields, model_id, seq_id, path: name },
        fresh,
        options.headers,
      );
      return async (signal: AbortSignal): Promise<Saved<Result>> => {
        const saved = await collect(signal);
        if (kind.checkpointType === "training") queue.ledger.noteCheckpoint(seq_id, saved.path);
        return saved;
      };
    };
    // A name stays taken unless the checkpoint is known not to have been made.
    const onNotDone = (): void => {
      if (fresh) this.#taken.delete(id);
      fresh = false;
    };
    return queue.add({ name: kind.method, gradient: false, submit, onNotDone }, options.signal);
  }
}
