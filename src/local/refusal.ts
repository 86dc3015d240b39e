import { Refusal } from "../runtime/http/server.js";

/** For what the API offers and this server does not. */
export const notImplemented = (what: string): Refusal =>
  new Refusal(501, `The local server does not implement ${what}.`);

export function found<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Refusal(404, `There is no ${what}.`);
  return value;
}
