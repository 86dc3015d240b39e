import openapiTS, { astToString, type OpenAPI3, type SchemaObject } from "openapi-typescript";
import ts from "typescript";
import { type Node, SourceError } from "./spec.js";

export async function emitTypes(spec: Node): Promise<string> {
  try {
    // Left on, defaultNonNullable would make every request field that has a default required.
    const options = { defaultNonNullable: false, silent: true, transform };
    const document: OpenAPI3 = JSON.parse(JSON.stringify(spec.value, withoutFieldChoices));
    describeReferences(document.components?.schemas ?? {});
    return astToString(await openapiTS(document, options));
  } catch (error) {
    throw new SourceError(`openapi.yaml: ${error instanceof Error ? error.message : error}`);
  }
}

/** A choice between required fields has no type of its own, and would widen its object to `unknown`. */
function withoutFieldChoices(key: string, value: unknown): unknown {
  const isChoice = (key === "anyOf" || key === "oneOf") && Array.isArray(value);
  return isChoice && value.every((branch: object) => Object.keys(branch).join() === "required") ? undefined : value;
}

/** An editor shows the comment of a field, and not that of its type. */
function describeReferences(schemas: Record<string, SchemaObject>): void {
  type Field = { $ref?: string; description?: string | undefined; anyOf?: Field[]; oneOf?: Field[] };
  for (const schema of Object.values(schemas)) {
    for (const field of Object.values<Field>(Reflect.get(schema, "properties") ?? {})) {
      const { $ref } = (field.anyOf ?? field.oneOf)?.[0] ?? field;
      if ($ref) field.description ??= schemas[$ref.replace(/.*\//, "")]?.description;
    }
  }
}

function transform(schema: SchemaObject): ts.TypeNode | undefined {
  if (schema.format === "binary") return ts.factory.createTypeReferenceNode("Uint8Array");
  const known: unknown = Reflect.get(schema, "x-extensible-enum");
  if (!Array.isArray(known)) return undefined;
  // `string & {}` takes any text, and unlike `string` leaves the known values for the editor to offer.
  const members = [...known.map((value) => JSON.stringify(value)), "(string & {})"];
  if (schema.type?.includes("null")) members.push("null");
  return ts.factory.createTypeReferenceNode(members.join(" | "));
}
