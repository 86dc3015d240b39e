import { parseTime } from "../../runtime/rest/times.js";

/** As in 1.5 MB, in powers of 1,000. */
export function bytes(count: number): string {
  const units = ["B", "kB", "MB", "GB", "TB"];
  let [value, unit] = [count, 0];
  for (; value >= 999.95 && unit < units.length - 1; unit++) value /= 1000;
  return `${unit === 0 ? value : value.toFixed(1)} ${units[unit]}`;
}

/** As in 1,200. */
export const grouped = (count: number): string => count.toLocaleString("en-US");

/** A metric, to three decimals unless that would hide it. */
export const figure = (value: number): string =>
  value !== 0 && Math.abs(value) < 0.001 ? value.toExponential(1) : value.toFixed(3);

/** In cents, or to two digits if it is less than ten cents. */
export const dollars = (amount: number): string =>
  `$${amount.toLocaleString("en-US", amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 })}`;

/** As in "1 run" and "1,200 runs". */
export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A server's time in UTC and to the second, or as it came if it cannot be read. */
export function time(text: string | null | undefined): string | undefined {
  return text ? (new Date(parseTime(text)).toJSON()?.replace(/\.\d+Z$/, "Z") ?? text) : undefined;
}
