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
const KEPT = new Set(["const", "enum", "default", "pattern"]);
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

/** A schema without its prose. A keyword that the run-time check would ignore is refused, so none is ignored. */
export function compact(schema: Node): Record<string, unknown> {
  if (!schema.exists) schema.fail("a schema is required");
  const kept = schema.children().filter(({ key }) => !ANNOTATIONS.has(key) && !key.startsWith("x-"));
  return Object.fromEntries(kept.map((keyword) => [keyword.key, compactKeyword(schema, keyword)]));
}

function compactKeyword(schema: Node, keyword: Node): unknown {
  const { key, value } = keyword;
  if (KEPT.has(key)) return value;
  if (LIMITS.includes(key)) return typeof value === "number" ? value : keyword.fail("expected a number");
  switch (key) {
    case "$ref":
      return schemaName(schema);
    case "type":
      return (Array.isArray(value) ? keyword.children() : [keyword]).map((type) => type.oneOf(TYPES));
    case "required":
      return keyword.children().map((name) => name.text());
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

/** The properties that an object may have, through references and compositions. */
export function propertiesOf(schema: Node): Node[] {
  const resolved = schema.resolve();
  const parts = ["allOf", "anyOf", "oneOf"].flatMap((key) => resolved.get(key).children());
  return [...resolved.get("properties").children(), ...parts.flatMap(propertiesOf)];
}

export function emitSchemas(spec: Node): string {
  const schemas = spec.get("components").get("schemas").children();
  return [
    'import type { Schema, Schemas } from "./client.js";\n',
    "/** What replies and arguments are checked against at run time. */",
    "export const schemas: Record<keyof Schemas, Schema> = {",
    ...schemas.map((schema) => `  ${JSON.stringify(schema.key)}: ${JSON.stringify(compact(schema))},`),
    "};\n",
  ].join("\n");
}
