import { ModelInput, type Tokenizer } from "../../index.js";
import type { SupervisedDatum } from "../../train/index.js";
import type { Output } from "../io.js";
import { safeText } from "../output/safe.js";
import { counted } from "../output/units.js";

/** The characters shown at each end of a long stretch. */
const EDGE = 400;

/** A run of tokens that are all trained, or all not. */
export interface Stretch {
  text: string;
  trained: boolean;
}

export function stretchesOf({ model_input, loss_fn_inputs }: SupervisedDatum, tokenizer: Tokenizer): Stretch[] {
  const tokens = [...ModelInput.toTokens(model_input), ...loss_fn_inputs.target_tokens.slice(-1)];
  const trained = [false, ...loss_fn_inputs.weights.map(Boolean)];
  const starts = trained.flatMap((is, i) => (is === trained[i - 1] ? [] : [i]));
  return starts.map((start, i) => ({
    text: tokenizer.decode(tokens.slice(start, starts[i + 1])),
    trained: trained[start] as boolean,
  }));
}

export const hasColour = ({ isTTY }: Output): boolean =>
  Boolean(isTTY) && !process.env.NO_COLOR && process.env.TERM !== "dumb";

/** Brackets mark what is trained, with or without colour. Those in the text are spelled out, so none is forged. */
export function highlight(stretches: Stretch[], colour: boolean): string {
  const pieces = stretches.map(({ text, trained }) => {
    const safe = safeText(shorten(text)).replaceAll("⟦", "\\u27e6").replaceAll("⟧", "\\u27e7");
    if (!trained) return safe;
    // Line by line, since a pager keeps no colour across a line break.
    return colour ? `⟦${safe}⟧`.replace(/.+/g, "\x1b[1;32m$&\x1b[0m") : `⟦${safe}⟧`;
  });
  return pieces.join("").replace(/^/gm, "  ");
}

function shorten(text: string): string {
  const characters = [...text];
  if (characters.length <= 3 * EDGE) return text;
  const gap = `[… ${counted(characters.length - 2 * EDGE, "character")} …]`;
  return characters.slice(0, EDGE).join("") + gap + characters.slice(-EDGE).join("");
}
