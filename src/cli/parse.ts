import { InvalidArgumentError } from "commander";

function bounded(noun: string, form: RegExp, least: number, most: number): (text: string) => number {
  const range = most < Number.MAX_SAFE_INTEGER ? `from ${least} to ${most}` : `of ${least} or more`;
  return (text) => {
    if (form.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It has to be ${noun} ${range}.`);
  };
}

/** A parser for an option that takes a whole number. */
export const integer = (least = 0, most = Number.MAX_SAFE_INTEGER): ((text: string) => number) =>
  bounded("a whole number", /^-?\d+$/, least, most);

/** A parser for an option that takes any number, such as 0.5 or 1e-4. */
export const decimal = (least = 0, most = Number.MAX_SAFE_INTEGER): ((text: string) => number) =>
  bounded("a number", /^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i, least, most);
