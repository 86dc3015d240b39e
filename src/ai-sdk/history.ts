import type { Rendered } from "./prompt.js";
import type { Codec } from "./types.js";

/** One way for a later prompt to begin, and the tokens that the model really read and wrote for it. */
interface Beginning {
  text: string;
  /** It ends with the `count`th occurrence of the token `last`, which holds however the text before it is split. */
  last: number | undefined;
  count: number;
  exact: number[];
}

/**
 * Puts an episode's sampled ids back into its later prompts. Every prompt is rendered in full. If it begins with the
 * text of an earlier prompt and its reply, then neither the agent nor the format has changed those, and that beginning
 * is exchanged for the tokens of that turn.
 */
export class History {
  /** The arguments of each call as the model gave them, by the call's id. */
  readonly written = new Map<string, string>();
  readonly #codec: Codec;
  readonly #beginnings: Beginning[] = [];

  constructor(codec: Codec) {
    this.#codec = codec;
  }

  /** A rendered prompt, beginning with the longest turn that it repeats. */
  restore(rendered: number[]): number[] {
    const { tokenizer } = this.#codec;
    const whole = tokenizer.decode(rendered);
    for (const { text, last, count, exact } of this.#beginnings) {
      if (!whole.startsWith(text)) continue;
      let seen = 0;
      const end = rendered.findIndex((id) => id === last && ++seen === count) + 1;
      if (tokenizer.decode(rendered.slice(0, end)) === text) return [...exact, ...rendered.slice(end)];
    }
    return rendered;
  }

  /**
   * Remembers a turn: its prompt as `rendered` and as `sent`, and the `reply`. `respelt` is the format's own way to
   * write what was read from that reply, which may be spaced differently.
   */
  add(rendered: number[], sent: number[], reply: number[], respelt: Rendered | undefined): void {
    const { renderer, tokenizer } = this.#codec;
    const { status, message } = renderer.parse(reply);
    // In the history, a reply that was cut off is closed like any other.
    const closing = status === "truncated" ? this.#stopTokens() : [];
    const exact = [...sent, ...reply, ...closing];
    this.#remember([...rendered, ...reply, ...closing], exact);
    if (!respelt || status === "truncated") return;

    // The reply can stand in for its respelling only if that starts at the same place, ends alike and drops nothing.
    const startsAlike = tokenizer.decode(respelt.head) === tokenizer.decode(rendered);
    const endsAlike = tokenizer.decode(reply).endsWith(tokenizer.decode(respelt.reply.slice(-1)));
    const ranOn = renderer.parse(reply.slice(0, -1)).status !== "truncated";
    const dropped = message.reasoning_content?.trim() && !renderer.parse(respelt.reply).message.reasoning_content;
    if (startsAlike && endsAlike && !ranOn && !dropped) this.#remember([...respelt.head, ...respelt.reply], exact);
  }

  #remember(tokens: number[], exact: number[]): void {
    const last = tokens.at(-1);
    const count = tokens.filter((id) => id === last).length;
    this.#beginnings.unshift({ text: this.#codec.tokenizer.decode(tokens), last, count, exact });
    // The sort is stable, so of two turns with the same text the later is used.
    this.#beginnings.sort((a, b) => b.text.length - a.text.length);
  }

  #stopTokens(): number[] {
    const [stop = ""] = this.#codec.renderer.stop;
    return typeof stop === "number" ? [stop] : this.#codec.tokenizer.encode(stop, { addSpecialTokens: false });
  }
}
