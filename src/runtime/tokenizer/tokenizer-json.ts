import { BPE, Tokenizer as Library } from "@huggingface/tokenizers";
import { isRecord } from "../core/validation.js";
import { type Config, isId, parseObject, toMarker } from "./config.js";
import type { Vocabulary } from "./pipeline.js";
import { placeIn, rankPairsBy } from "./ranks.js";

/** Parses `tokenizer.json`. */
export function parseTokenizerJson(text: string, config: Config): Vocabulary {
  const json = parseObject(text);
  const { model, added_tokens: added = [] } = json;
  if (!isRecord(model) || !model.vocab) throw new Error("it has no model.vocab");
  if (!Array.isArray(added)) throw new Error("its added_tokens is not a list");
  if (model.type === "BPE" && !Array.isArray(model.merges)) throw new Error("it has no model.merges");
  // The library would give added tokens a place in the ordinary vocabulary, where they could not be kept as text.
  const stages = new Library({ ...json, added_tokens: [] }, {});
  for (const [token, id] of stages.model?.tokens_to_ids ?? []) {
    if (!isId(id)) throw new Error(`the token ${JSON.stringify(token)} has the id ${JSON.stringify(id)}`);
  }
  if (stages.model instanceof BPE) rankPairsBy(stages.model, placeIn(stages.model));
  const markers = added.map((entry) => toMarker(entry));
  // As in Python, the config may name markers that were added after tokenizer.json was written.
  const taken = new Set(markers.flatMap(({ id, content }) => [id, content]));
  const later = config.markers.filter(({ id, content }) => !taken.has(id) && !taken.has(content));
  return { stages, markers: [...markers, ...later] };
}
