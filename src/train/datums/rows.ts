// Turns a dataset's rows into datums. In built-in formats planning a row takes linear time, however it is split.
import { setImmediate } from "node:timers/promises";
import type { ChatMessage, Renderer } from "../../chat/index.js";
import { plannerOf } from "../../chat/renderer.js";
import { rendererSources } from "../../chat/settings.js";
import type { Tokenizer } from "../../index.js";
import { invalid } from "../../runtime/core/errors.js";
import type { Schema } from "../../runtime/core/validation.js";
import type { DatasetRow } from "../data/types.js";
import { applyLimit, type LengthLimit } from "./length.js";
import { cutPlanned, fromExample, fromPlan, type PlannedDatum } from "./planned.js";
import { untrained } from "./preference.js";
import type { CompactDatum } from "./shift.js";

/** How rows become datums. */
export interface RowRendering extends LengthLimit {
  /** From `createRenderer`, for the model that is to be trained. */
  renderer: Renderer;
  /** Encodes plain `{ text }` rows, which have no chat format. Other rows do not need it. */
  tokenizer?: Tokenizer | undefined;
  /** Which assistant messages of a conversation are trained. Defaults to `all`. */
  trainOn?: "all" | "last" | undefined;
}

export const TRAIN_ON: Schema = { enum: ["all", "last"] };

export interface RowPlan {
  /** The datums of each side. A conversation has one side, a preference row two, and a row that is left out none. */
  sides: PlannedDatum[][];
  wasOverlong: boolean;
  /** The length of the longest datum, before any cut. */
  longest: number;
}

export function planRow(row: DatasetRow, rendering: RowRendering): RowPlan {
  if (isWorthProbing(row, rendering)) {
    const last = planRow(row, { ...rendering, trainOn: "last" });
    if (last.wasOverlong) return last;
  }
  const plan: RowPlan = { sides: [], wasOverlong: false, longest: 0 };
  for (const side of planSides(row, rendering)) {
    for (const { length } of side) plan.longest = Math.max(plan.longest, length);
    const { datums, wasOverlong } = applyLimit(side, rendering, ({ length }) => length, cutPlanned);
    plan.sides.push(datums);
    plan.wasOverlong ||= wasOverlong;
  }
  if (plan.sides.some((side) => side.length === 0)) plan.sides = [];
  return plan;
}

/** Below this many messages, running a template for every reply takes little time. */
const MANY_MESSAGES = 100;

/** A template has to be run over the whole prompt of every reply, but the last reply can show that a row is skipped. */
function isWorthProbing(row: DatasetRow, { renderer, trainOn, maxLength, overlong }: RowRendering): boolean {
  if (row.messages.length < MANY_MESSAGES || "chosen" in row) return false;
  const last = row.messages.at(-1);
  const canSkip = overlong === "skip" && maxLength !== undefined && trainOn !== "last";
  const isTemplate = rendererSources.get(renderer)?.settings.format === "template";
  return canSkip && isTemplate && last?.role === "assistant" && last.weight !== 0;
}

function planSides(row: DatasetRow, { renderer, tokenizer, trainOn = "all" }: RowRendering): PlannedDatum[][] {
  if ("text" in row) return [[textDatum(row.text, tokenizer)]];
  const planner = plannerOf(renderer);
  const side = (messages: ChatMessage[], trainOn: "all" | "last"): PlannedDatum[] => {
    const options = { tools: row.tools, trainOn };
    return planner ? planner(messages, options).map(fromPlan) : renderer.examples(messages, options).map(fromExample);
  };
  if (!("chosen" in row)) return [side(row.messages, trainOn)];
  const prompt = untrained(row.messages);
  return [side([...prompt, ...row.chosen], "all"), side([...prompt, ...row.rejected], "all")];
}

/** A whole document with the model's start and end tokens. As in a message, a marker in the text stays text. */
function textDatum(text: string, tokenizer: Tokenizer | undefined): PlannedDatum {
  if (!tokenizer) {
    throw invalid("A row of plain text needs a tokenizer.", {
      hint: "Pass the model's tokenizer.",
      param: "tokenizer",
    });
  }
  const splitAddedTokens = [...tokenizer.addedTokens.keys()].filter(isMarker);
  const tokens = tokenizer.encode(text, { splitSpecialTokens: true, splitAddedTokens });
  const end = tokenizer.addedTokens.get(tokenizer.specialTokens.eos_token ?? "")?.id;
  if (end !== undefined && tokens.at(-1) !== end) tokens.push(end);
  const { length } = tokens;
  const build = () => ({
    model_input: { chunks: [{ type: "encoded_text" as const, tokens: new Int32Array(tokens) }] },
    weights: new Uint8Array(length).fill(1, 1),
  });
  return fromPlan({ length, trained: Math.max(0, length - 1), firstTrained: 1, build });
}

/** Whether an added token gives text a structure, as opposed to being a word or a run of spaces. */
export const isMarker = (token: string): boolean => /^(<.+>|\[.+\])$/.test(token);

/** The characters that are encoded between two turns of the event loop. It takes tens of milliseconds at worst. */
const CHARACTERS_PER_TURN = 65_536;
/** What a row costs besides its text, in characters. */
const ROW_COST = 512;
/** Copying a token into a datum is this many times as fast as encoding a character. */
const COPIES_PER_CHARACTER = 16;

/** Renders rows in slices, because signals and the session's heartbeats need the event loop. */
export class RowRenderer {
  #work = 0;

  constructor(
    private readonly rendering: RowRendering,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async plan(row: DatasetRow): Promise<RowPlan> {
    const texts = textsOf(row, []);
    let length = 0;
    for (const text of texts) length += text.length;
    if (length > CHARACTERS_PER_TURN) await this.#cacheWords(texts);
    if (this.#isDue(length + ROW_COST)) await setImmediate();
    this.signal?.throwIfAborted();
    return planRow(row, this.rendering);
  }

  /** The datums of each side. */
  async build({ sides }: RowPlan): Promise<CompactDatum[][]> {
    const built = sides.map((): CompactDatum[] => []);
    for (const [i, side] of sides.entries()) {
      for (const datum of side) {
        if (this.#isDue(datum.length / COPIES_PER_CHARACTER)) await setImmediate();
        this.signal?.throwIfAborted();
        built[i]?.push(datum.build());
      }
    }
    return built;
  }

  /**
   * Planning a row cannot be interrupted, and most of its time goes to merging words that the tokenizer has not seen.
   * Encoding the text in slices first puts those words in the tokenizer's cache. The ids of the slices are not used.
   */
  async #cacheWords(texts: string[]): Promise<void> {
    const { tokenizer = rendererSources.get(this.rendering.renderer)?.tokenizer } = this.rendering;
    for (const text of tokenizer ? texts : []) {
      for (let start = 0; start < text.length; start += CHARACTERS_PER_TURN) {
        const slice = text.slice(start, start + CHARACTERS_PER_TURN);
        if (this.#isDue(slice.length)) await setImmediate();
        this.signal?.throwIfAborted();
        tokenizer?.encode(slice);
      }
    }
  }

  /** Counts work that is about to be done, and says whether the event loop should get a turn first. */
  #isDue(work: number): boolean {
    this.#work += work;
    if (this.#work < CHARACTERS_PER_TURN) return false;
    this.#work = work;
    return true;
  }
}

/** Adds every string of a row to `texts`, except its images. */
function textsOf(value: unknown, texts: string[]): string[] {
  if (typeof value === "string") texts.push(value);
  else if (typeof value === "object" && value !== null && !("image_url" in value)) {
    for (const item of Object.values(value)) textsOf(item, texts);
  }
  return texts;
}
