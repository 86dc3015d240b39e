import type { CallOptions, Input, Schemas } from "../../generated/client.js";
import { schemas } from "../../generated/schemas.js";
import { invalid } from "../core/errors.js";
import { copyOf } from "../core/json.js";
import { assertValid, isRecord, withDefaults } from "../core/validation.js";
import { type NamedSave, type Saved, type SaveKind, submitSave } from "../session/saves.js";
import type { Session } from "../session/session.js";
import { invalidParam, type RequestFields, requestFields, splitFields } from "../wire/params.js";
import type { TrainingQueue } from "./queue.js";

/** A step of AdamW, the default optimizer. */
export interface AdamStepParams
  extends Input<Schemas["AdamParams"]>,
    RequestFields<"OptimStepRequest", "adam_params" | "optimizer_params"> {
  /** May be left out. */
  type?: "adamw" | undefined;
}

/** The fields of AdamW, or those of another optimizer with its `type`. */
export type OptimStepParams =
  | AdamStepParams
  | (Input<Schemas["OptimizerParams"]> & RequestFields<"OptimStepRequest", "adam_params" | "optimizer_params">);

const ENVELOPE = requestFields(schemas.OptimStepRequest, ["adam_params", "optimizer_params"]);
const ADAM = requestFields(schemas.AdamParams, [], ENVELOPE.properties);

/** Checks a step and fills in its defaults. `optimizer` is the model's, where that is known. */
export function captureStep(params: OptimStepParams, optimizer: string | undefined): RequestFields<"OptimStepRequest"> {
  if (!isRecord(params)) throw invalid("optimStep takes an object, such as { learning_rate: 1e-4 }.");
  const { type = "adamw", ...given } = params;
  if (type === "adamw") assertValid(ADAM, given, "");
  else
    assertValid({ ...schemas.OptimizerParams, ...(type === "dimuon" && { required: ["learning_rate"] }) }, params, "");
  if (optimizer !== undefined && type !== optimizer) {
    throw invalid(`This model was created with the optimizer ${optimizer}, so a step needs type: "${optimizer}".`, {
      param: "type",
    });
  }
  const [envelope, fields] = splitFields(ENVELOPE, copyOf(given));
  assertValid(ENVELOPE, envelope, "");
  if (type === "adamw") return { ...envelope, adam_params: withDefaults(schemas.AdamParams, fields) };
  const { beta1 = 0.9, grad_clip_norm = 0 } = fields;
  return { ...envelope, optimizer_params: { type, ...fields, ...(type === "dimuon" && { beta1, grad_clip_norm }) } };
}

/** The named saves of one model. */
export class NamedSaves {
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
    if (/^\.\.?$|[/\\\p{Cc}]/u.test(name))
      throw invalidParam("name", "must be a bare name, such as step-100, and not a path.");
    const id = `${kind.folder}/${name}`;
    let fresh = !this.#taken.has(id);
    // The server's refusal would come after the save had used a seq_id, which can stall the whole run.
    if (!fresh && !fields.overwrite) {
      const hint = kind.params.properties?.overwrite ? "Choose another, or pass overwrite: true." : "Choose another.";
      throw invalid(`The name ${name} is already used by a ${kind.method} in this run.`, { param: "name", hint });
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
        if (kind.checkpointType === "training") queue.history.recordCheckpoint(seq_id, saved.path);
        return saved;
      };
    };
    // A name stays taken unless the checkpoint is known not to have been made.
    const onNotApplied = (): void => {
      if (fresh) this.#taken.delete(id);
      fresh = false;
    };
    return queue.add({ name: kind.method, gradient: false, submit, onNotApplied }, options.signal);
  }
}
