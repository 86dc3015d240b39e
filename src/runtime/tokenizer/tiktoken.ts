import type { BPE } from "@huggingface/tokenizers";
import { BYTE_CHARACTERS, byteLevelStages, spellBytes } from "./byte-level.js";
import type { Config } from "./config.js";
import type { Marker } from "./markers.js";
import type { Vocabulary } from "./pipeline.js";
import { rankPairsBy } from "./ranks.js";

const LEAD = String.raw`[^\r\n\p{L}\p{N}]?`;
const UPPER = String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]`;
const LOWER = String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]`;
/** The long s is spelled out because the library ignores case for ASCII only. */
const CONTRACTION = "(?i:'s|'\u017f|'t|'re|'ve|'m|'ll|'d)?";

/** The file does not hold its split pattern. This is Kimi's. */
const PATTERN = [
  String.raw`[\p{Han}]+`,
  `${LEAD}${UPPER}*${LOWER}+${CONTRACTION}`,
  `${LEAD}${UPPER}+${LOWER}*${CONTRACTION}`,
  String.raw`\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
].join("|");

const RESERVED_IDS = 256;
const CHUNK = 400_000;
const RUN = 25_000;

/** Parses Kimi's `tiktoken.model`, whose markers are named in the config. */
export function parseTiktoken(text: string, config: Config): Vocabulary {
  const tokens = parseRanks(text);
  const stages = byteLevelStages(tokens, PATTERN);
  const model = stages.model as BPE;
  if (model.tokens_to_ids.size < tokens.length) throw new Error("it lists a token twice");
  if (!BYTE_CHARACTERS.every((byte) => model.tokens_to_ids.has(byte))) throw new Error("it lacks some single bytes");
  // A pair ranks as the token that it would form. A list of merges cannot say that two pairs rank the same.
  rankPairsBy(model, (left, right) => model.tokens_to_ids.get(left.token + right.token));
  return { stages, markers: markersFrom(tokens.length, config.markers), cut };
}

function parseRanks(text: string): string[] {
  const entries = text.split("\n").flatMap((line, i) => {
    if (!line.trim()) return [];
    const [, base64, rank] = /^\s*([A-Za-z0-9+/]+={0,2})\s+(\d+)\s*$/.exec(line) ?? [];
    if (!base64) throw new Error(`line ${i + 1} is not a token in base64 followed by its rank`);
    return [{ token: spellBytes(Buffer.from(base64, "base64")), rank: Number(rank) }];
  });
  if (entries.length === 0) throw new Error("it is empty");
  const gap = entries.sort((a, b) => a.rank - b.rank).findIndex(({ rank }, i) => rank !== i);
  if (gap >= 0) throw new Error(`a rank is missing or repeated near ${gap}`);
  return entries.map(({ token }) => token);
}

function markersFrom(firstId: number, named: readonly Marker[]): Marker[] {
  const byId = new Map(named.map((marker) => [marker.id, { ...marker, normalized: false }]));
  if (byId.size === 0) throw new Error("it needs a tokenizer_config.json beside it that has added_tokens_decoder");
  const lowest = Math.min(...byId.keys());
  if (lowest !== firstId) {
    throw new Error(`it has ${firstId} tokens where tokenizer_config.json expects ${lowest}, so it may be cut short`);
  }
  for (let id = firstId; id < firstId + RESERVED_IDS; id++) {
    if (!byId.has(id)) byId.set(id, { id, content: `<|reserved_token_${id}|>`, special: true, normalized: false });
  }
  return [...byId.values()];
}

/** Python's `isspace`, which adds the four ASCII separators to Unicode's whitespace. */
const isSpace = (character: string): boolean =>
  /\p{White_Space}/u.test(character) || (character >= "\x1c" && character <= "\x1f");

/** Kimi's own code cuts long texts, and long runs with or without whitespace. The ids depend on where. */
function* cut(text: string): Iterable<string> {
  let [start, at, count, run, inSpace] = [0, 0, 0, 0, false];
  for (const character of text.length > RUN ? text : "") {
    const space = isSpace(character);
    run = space === inSpace ? run + 1 : 1;
    inSpace = space;
    if (run > RUN || (count > 0 && count % CHUNK === 0)) {
      yield text.slice(start, at);
      [start, run] = [at, 1];
    }
    at += character.length;
    count++;
  }
  yield text.slice(start);
}
