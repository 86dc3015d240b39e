import type { Schema } from "../generated/client.js";
import { invalid } from "../runtime/errors.js";

export type { Schema };

export const COUNT: Schema = { type: ["integer"], minimum: 0 };
export const POSITIVE: Schema = { type: ["integer"], minimum: 1 };
export const AMOUNT: Schema = { type: ["number"], minimum: 0 };
export const TEXT: Schema = { type: ["string"], minLength: 1 };
export const FLAG: Schema = { type: ["boolean"] };
export const NUMBERS: Schema = { type: ["array"], items: { type: ["number"] } };

/** An object with these fields and no others. */
export const fields = (properties: Record<string, Schema>, required: string[] = []): Schema => ({
  type: ["object"],
  properties,
  required,
});

export function assertFunction(value: unknown, name: string): void {
  if (value !== undefined && typeof value !== "function") throw invalid(`${name} has to be a function.`);
}
