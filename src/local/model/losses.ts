import { CONTEXT_LENGTH, check, checkTokens } from "./limits.js";

/** One datum with dense inputs. `target_tokens` is [N], or [N, K] for cross_entropy, and the rest match it. */
export interface Example {
  tokens: ArrayLike<number>;
  inputs: Record<string, { shape: number[]; data: ArrayLike<number> }>;
}

/** The loss at one target, and its derivative by that target's logprob. */
export type Term = [loss: number, gradient: number];

type Input = "weights" | "logprobs" | "advantages" | "sequence_ratio_mask";
type Options = Record<"clip_low_threshold" | "clip_high_threshold" | "beta", number>;

/** One target: the model's logprob `p`, the sampler's `q`, and the other inputs at that position. */
type Target = Record<"p" | "q" | "weight" | "advantage" | "mask", number>;

interface Definition {
  inputs: Input[];
  defaults: Partial<Options>;
  terms(targets: Target[], options: Options, datum: string): Term[];
}

const clip = (ratio: number, options: Options): number =>
  Math.min(Math.max(ratio, options.clip_low_threshold), options.clip_high_threshold);

function surrogate(ratio: number, advantage: number): Term {
  // Advantage 0 excludes a position, even where a placeholder logprob overflows the ratio.
  const loss = advantage === 0 ? 0 : -ratio * advantage;
  return [loss, loss];
}

function clippedSurrogate(ratio: number, advantage: number, options: Options): Term {
  const free = surrogate(ratio, advantage);
  const clipped = -clip(ratio, options) * advantage;
  return clipped > free[0] ? [clipped, 0] : free;
}

const POLICY: Input[] = ["logprobs", "advantages"];

const LOSSES: Record<string, Definition> = {
  cross_entropy: {
    inputs: ["weights"],
    defaults: {},
    terms: (targets) => targets.map(({ p, weight }) => [-weight * p, -weight]),
  },
  importance_sampling: {
    inputs: POLICY,
    defaults: {},
    terms: (targets) => targets.map(({ p, q, advantage }) => surrogate(Math.exp(p - q), advantage)),
  },
  ppo: {
    inputs: POLICY,
    defaults: { clip_low_threshold: 0.8, clip_high_threshold: 1.2 },
    terms: (targets, options) =>
      targets.map(({ p, q, advantage }) => clippedSurrogate(Math.exp(p - q), advantage, options)),
  },
  cispo: {
    inputs: POLICY,
    defaults: { clip_low_threshold: 0, clip_high_threshold: 4 },
    terms: (targets, options) =>
      targets.map(({ p, q, advantage }) => {
        const gradient = -clip(Math.exp(p - q), options) * advantage;
        return [gradient * p, gradient];
      }),
  },
  dro: {
    inputs: POLICY,
    defaults: { beta: 0.05 },
    terms: (targets, { beta }) =>
      targets.map(({ p, q, advantage }) => [
        (beta * (p - q) * (p - q)) / 2 - p * advantage,
        beta * (p - q) - advantage,
      ]),
  },
  gspo: {
    inputs: ["logprobs", "advantages", "sequence_ratio_mask"],
    defaults: { clip_low_threshold: 0.9997, clip_high_threshold: 1.0004 },
    terms(targets, options, datum) {
      const counted = targets.filter(({ mask }) => mask !== 0);
      check(
        counted.length > 0 || targets.every(({ advantage }) => advantage === 0),
        `${datum}: sequence_ratio_mask is all zeros, which leaves the sequence ratio undefined.`,
      );
      const ratio = Math.exp(counted.reduce((sum, { p, q }) => sum + (p - q), 0) / counted.length);
      return targets.map(({ advantage }) => clippedSurrogate(ratio, advantage, options));
    },
  },
};

function resolveOptions(loss: string, defaults: Partial<Options>, given: Record<string, number | string>): Options {
  for (const [key, value] of Object.entries(given)) {
    const known = Object.keys(defaults).join(", ") || "none";
    check(Object.hasOwn(defaults, key), `${loss} has no option ${key}. Its options are: ${known}.`);
    check(typeof value === "number" && value >= 0, `Option ${key} must be a number of at least 0, not ${value}.`);
  }
  const options = { ...defaults, ...given } as Options;
  check(
    !(options.clip_low_threshold > options.clip_high_threshold),
    "clip_low_threshold is above clip_high_threshold. They are bounds on the ratio, such as 0.8 and 1.2, not epsilons.",
  );
  return options;
}

/** A datum that has passed every check, ready to be scored. */
export interface Objective {
  tokens: ArrayLike<number>;
  /** Row-major, with the same number of targets at each position. */
  targets: number[];
  terms(logprobs: number[]): Term[];
}

export function prepare(examples: Example[], loss: string, given: Record<string, number | string>): Objective[] {
  const definition = Object.hasOwn(LOSSES, loss) ? LOSSES[loss] : undefined;
  check(definition !== undefined, `This model has no loss ${loss}. It implements ${Object.keys(LOSSES).join(", ")}.`);
  const options = resolveOptions(loss, definition.defaults, given);
  const allowed = ["target_tokens", ...definition.inputs];
  return examples.map(({ tokens, inputs }, index) => {
    const datum = `Datum ${index}`;
    check(
      tokens.length > 0 && tokens.length <= CONTEXT_LENGTH,
      `${datum}: model_input has ${tokens.length} tokens, and this model takes 1 to ${CONTEXT_LENGTH}.`,
    );
    checkTokens(`${datum}: model_input`, tokens);
    for (const key of Object.keys(inputs)) {
      check(allowed.includes(key), `${datum}: ${loss} does not use the input ${key}. It takes ${allowed.join(", ")}.`);
    }
    const targets = Array.from(inputs.target_tokens?.data ?? []);
    checkTokens(`${datum}: target_tokens`, targets);
    const read = (input: Input, i: number): number => inputs[input]?.data[i] ?? (input === "weights" ? 1 : Number.NaN);
    const target = (p: number, i: number): Target => ({
      p,
      q: read("logprobs", i),
      weight: read("weights", i),
      advantage: read("advantages", i),
      mask: read("sequence_ratio_mask", i),
    });
    return { tokens, targets, terms: (logprobs) => definition.terms(logprobs.map(target), options, datum) };
  });
}
