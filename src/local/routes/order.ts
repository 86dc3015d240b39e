import type { Schemas } from "../../generated/client.js";
import { clock } from "../../runtime/core/clock.js";
import { Refusal } from "../refusal.js";
import type { Outcome } from "../state/futures.js";
import type { Model, State } from "../state/state.js";

/**
 * Accepts an operation of a model, and runs it once all lower numbers have run. `prepare` may refuse it, and otherwise
 * returns the work. A refusal spends the number too, so that later operations are not left waiting for it.
 */
export function inOrder(
  state: State,
  { model_id, seq_id }: { model_id: string; seq_id: number },
  digest: string,
  prepare: (model: Model) => () => Outcome,
): Schemas["Future"] {
  const model = state.model(model_id);
  const request_id = `${model_id}:${seq_id}`;
  return state.once(request_id, digest, () => {
    if (seq_id < model.nextSeqId || model.early.has(seq_id))
      throw new Refusal(409, `seq_id ${seq_id} has been used already.`);
    model.run.usedAt = clock.date();
    model.early.set(seq_id, () => {});
    try {
      model.early.set(seq_id, state.futures.accept(request_id, prepare(model)));
    } finally {
      for (let next = model.early.get(model.nextSeqId); next; next = model.early.get(model.nextSeqId)) {
        model.early.delete(model.nextSeqId++);
        next();
      }
    }
    return { request_id, model_id };
  });
}
