import { ModelInput } from "../../index.js";
import { invalid } from "../../runtime/core/errors.js";
import { assertValid, objectOf, POSITIVE } from "../../runtime/core/validation.js";
import { head, type ListDatum, sliceSpans, tokenCount } from "./shift.js";

/** How long a datum may be, and what becomes of one that is longer. */
export interface LengthLimit {
  /** The most tokens in a datum's input. */
  maxLength?: number | undefined;
  /** `error` (the default) throws, `skip` leaves the example out, and `truncate` cuts its end off. */
  overlong?: "error" | "skip" | "truncate" | undefined;
}

export const LENGTH_LIMIT = { maxLength: POSITIVE, overlong: { enum: ["error", "skip", "truncate"] } };

/** Whether a datum has any weight or advantage. */
export function trains({ loss_fn_inputs }: ListDatum): boolean {
  const { weights, advantages } = loss_fn_inputs as Record<string, number[] | undefined>;
  return (weights ?? advantages)?.some(Boolean) ?? true;
}

/**
 * Holds the datums of one example or episode to a length, and says whether any was over it. `skip` then leaves all of
 * them out. `truncate` leaves out those with nothing left to train.
 */
export function limitLength<D extends ListDatum>(
  datums: readonly D[],
  limit: LengthLimit,
): { datums: D[]; wasOverlong: boolean } {
  assertValid(objectOf({}, LENGTH_LIMIT), limit, "");
  const { maxLength = Infinity, overlong = "error" } = limit;
  const isLong = (datum: D): boolean => tokenCount([datum]) > maxLength;
  const long = datums.find(isLong);
  if (!long) return { datums: [...datums], wasOverlong: false };
  if (overlong === "error") {
    throw invalid(`The example has ${tokenCount([long])} tokens, and the limit is ${maxLength}.`, {
      hint: 'Shorten it, or set overlong to "skip" or "truncate".',
      param: "overlong",
    });
  }
  if (overlong === "skip") return { datums: [], wasOverlong: true };
  const cut = datums.flatMap((datum) => (isLong(datum) ? [truncate(datum, maxLength)].filter(trains) : [datum]));
  return { datums: cut, wasOverlong: true };
}

function truncate<D extends ListDatum>(datum: D, maxLength: number): D {
  const model_input = head(datum.model_input, maxLength);
  const length = ModelInput.length(model_input);
  const { loss_fn_inputs: inputs, model_input_spans: read, loss_fn_input_spans: targets } = datum;
  return {
    ...datum,
    model_input,
    loss_fn_inputs: Object.fromEntries(Object.entries(inputs).map(([key, list]) => [key, list.slice(0, length)])),
    ...(read && { model_input_spans: sliceSpans(read, 0, length) }),
    ...(targets && { loss_fn_input_spans: sliceSpans(targets, 0, length) }),
  };
}
