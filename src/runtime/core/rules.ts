import type { Schema } from "../../generated/client.js";
import { schemas } from "../../generated/schemas.js";

export const resolve = (schema: Schema): Schema => (schema.$ref ? resolve(schemas[schema.$ref]) : schema);

/**
 * A schema prepared for the validator, with every keyword present. Schemas come in hundreds of shapes, and V8 reads
 * a property much faster from objects that all have the same one.
 */
export class Rules {
  readonly type: ReadonlySet<string> | undefined;
  /** The only values that are allowed. */
  readonly values: readonly unknown[] | undefined;
  readonly minimum: number;
  readonly maximum: number;
  readonly above: number;
  readonly below: number;
  /** Whether the type, the minimum and the maximum are all that there is to check. */
  readonly isRange: boolean;
  readonly minLength: number;
  readonly maxLength: number;
  readonly pattern: RegExp | undefined;
  readonly minItems: number;
  readonly maxItems: number;
  readonly items: Schema | undefined;
  readonly fields: ReadonlyMap<string, Schema>;
  readonly otherFields: Schema | undefined;
  /** Whether a request is limited to `fields`. */
  readonly closed: boolean;
  readonly required: readonly string[];
  readonly defaults: readonly { name: string; fallback: unknown }[];
  /** The value of the field `type` that selects this schema in a union. */
  readonly tag: unknown;
  readonly parts: readonly Schema[];
  readonly branches: readonly Schema[] | undefined;

  constructor(readonly schema: Schema) {
    const { properties, additionalProperties: others } = schema;
    const fields = Object.entries(properties ?? {});
    this.type = schema.type && new Set(schema.type);
    this.values = "const" in schema ? [schema.const] : schema.enum;
    this.minimum = schema.minimum ?? -Number.MAX_VALUE;
    this.maximum = schema.maximum ?? Number.MAX_VALUE;
    this.above = schema.exclusiveMinimum ?? -Infinity;
    this.below = schema.exclusiveMaximum ?? Infinity;
    this.isRange = Object.keys(schema).every((key) => key === "type" || key === "minimum" || key === "maximum");
    this.minLength = schema.minLength ?? 0;
    this.maxLength = schema.maxLength ?? Infinity;
    this.pattern = schema.pattern ? new RegExp(schema.pattern) : undefined;
    this.minItems = schema.minItems ?? 0;
    this.maxItems = schema.maxItems ?? Infinity;
    this.items = schema.items;
    this.fields = new Map(fields);
    this.otherFields = typeof others === "object" ? others : undefined;
    this.closed = properties !== undefined && !others && !schema.allOf;
    this.required = schema.required ?? [];
    this.defaults = fields.flatMap(([name, field]) =>
      field && "default" in field ? { name, fallback: field.default } : [],
    );
    this.tag = properties?.type?.const;
    this.parts = schema.allOf ?? [];
    this.branches = (schema.oneOf ?? schema.anyOf)?.map(resolve);
  }
}

const prepared = new WeakMap<Schema, Rules>();

/** A schema must not be changed after its first use. */
export function rulesOf(schema: Schema): Rules {
  let rules = prepared.get(schema);
  if (!rules) {
    rules = new Rules(resolve(schema));
    prepared.set(schema, rules);
  }
  return rules;
}
