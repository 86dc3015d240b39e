import type { Node } from "./spec.js";

const TYPES = ["string", "number", "integer", "boolean", "null", "array", "object"];
const LIMITS = [
  "minimum",
  "maximum",
  "exclusiveMinimum",
  "exclusiveMaximum",
  "minItems",
  "maxItems",
  "minLength",
  "maxLength",
];
const ANNOTATIONS = new Set([
  ...["title", "description", "example", "examples", "deprecated", "format", "$comment"],
  ...["readOnly", "writeOnly", "externalDocs", "discriminator", "contentEncoding", "contentMediaType"],
]);

/** The name under `components/schemas` that a schema refers to, if it is a reference. */
export function schemaName(schema: Node): string | undefined {
  const ref = schema.get("$ref");
  if (!ref.exists) return undefined;
  schema.resolve();
  return /^#\/components\/schemas\/([^/]+)$/.exec(ref.text())?.[1] ?? ref.fail("expected #/components/schemas/NAME");
}

/** A schema without its annotations. A keyword that the runtime cannot check is an error. */
export function compact(schema: Node): Record<string, unknown> {
  if (!schema.exists) schema.fail("a schema is required");
  const kept = schema.children().filter(({ key }) => !ANNOTATIONS.has(key) && key !== "x-extensible-enum");
  const beside = schema.get("$ref").exists && kept.find(({ key }) => key !== "$ref" && key !== "default");
  if (beside) beside.fail("only prose and a default may stand beside $ref; use allOf for more");
  return Object.fromEntries(kept.map((keyword) => [keyword.key, compactKeyword(schema, keyword)]));
}

function compactKeyword(schema: Node, keyword: Node): unknown {
  const { key, value } = keyword;
  if (LIMITS.includes(key)) return typeof value === "number" ? value : keyword.fail("expected a number");
  switch (key) {
    case "const":
      return value;
    case "enum":
      return Array.isArray(value) ? value : keyword.fail("expected a list");
    case "default": {
      const types = [schema.resolve().get("type").value ?? TYPES].flat();
      const type = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
      const fits = types.includes(type) || (Number.isInteger(value) && types.includes("integer"));
      return fits ? value : keyword.fail(`expected a value of the type ${types.join(" or ")}`);
    }
    case "pattern":
      try {
        return new RegExp(keyword.text()) && value;
      } catch {
        return keyword.fail("expected a regular expression");
      }
    case "$ref":
      return schemaName(schema);
    case "type":
      return (Array.isArray(value) ? keyword.children() : [keyword]).map((type) => type.oneOf(TYPES));
    case "required":
      return keyword.children().map((name) => {
        const properties = schema.get("properties");
        return !properties.exists || properties.get(name.text()).exists
          ? name.text()
          : name.fail("there is no such property");
      });
    case "properties":
      return Object.fromEntries(keyword.children().map((property) => [property.key, compact(property)]));
    case "items":
      return compact(keyword);
    case "additionalProperties":
      return typeof value === "boolean" ? value : compact(keyword);
    case "allOf":
    case "anyOf":
    case "oneOf":
      return keyword.children().map(compact);
    case "nullable":
      return keyword.fail('OpenAPI 3.1 has no `nullable`; add "null" to `type`');
    default:
      return keyword.fail(`the generator does not know the keyword \`${key}\``);
  }
}

/** A schema and those that it is composed of with the given keywords. */
export function partsOf(schema: Node, keywords: string[], within: unknown[] = []): Node[] {
  const resolved = schema.resolve();
  if (within.includes(resolved.value) && resolved.exists) schema.fail("this schema is composed of itself");
  const parts = keywords.flatMap((key) => resolved.get(key).children());
  return [resolved, ...parts.flatMap((part) => partsOf(part, keywords, [...within, resolved.value]))];
}

export function emitSchemas(spec: Node): string {
  const schemas = spec.get("components").get("schemas").children();
  return [
    'import type { Schema, Schemas } from "./client.js";\n',
    "/** The schemas that replies and arguments are validated against. */",
    "export const schemas: Record<keyof Schemas, Schema> = {",
    ...schemas.map((schema) => `  ${JSON.stringify(schema.key)}: ${JSON.stringify(compact(schema))},`),
    "};\n",
  ].join("\n");
}
