/** Text in which only the `trusted` parts, which a format wrote itself, can become marker tokens. */
export type Markup = string | { trusted: string } | readonly Markup[];

/** A template literal whose own text is trusted, and whose interpolated strings are not. */
export const markup = (literals: TemplateStringsArray, ...values: Markup[]): Markup =>
  literals.map((trusted, i) => [{ trusted }, values[i] ?? ""]);

/** Like `Array.prototype.join`. */
export const join = (items: readonly Markup[], separator: string): Markup =>
  items.map((item, i) => (i > 0 ? [separator, item] : item));

/** The markers around reasoning, in most families that have it. */
export const THINK_TAGS = ["<think>", "</think>"];

/** System or user text. Prompts name the think tags in order to ask for them, and they cannot start or end a turn. */
export const withThinkTags = (text: string): Markup =>
  text.split(/(<\/?think>)/).map((part, i) => (i % 2 ? { trusted: part } : part));

/** The source of a regular expression that matches exactly this text. */
export const escapePattern = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
