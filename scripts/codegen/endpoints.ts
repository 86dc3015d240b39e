import { type Endpoint, JSON_TYPE, PROTOBUF_TYPE, readContent } from "./operations.js";
import { schemaName } from "./schemas.js";
import type { Node } from "./spec.js";

const quote = (value: unknown): string => JSON.stringify(value);

const CALL = `const $call = <Reply>(client: ApiClient, operation: Operation, params: object, options?: RequestOptions): Promise<Reply> =>
  typeof client?.call === "function"
    ? client.call(operation, params, options)
    : Promise.reject(new TypeError(operation.id + " takes a client from createClient as its first argument."));
`;

export function emitOperations(spec: Node, endpoints: Endpoint[]): string {
  return [
    'import type { Operation } from "./client.js";\n',
    "/** The level of the protocol that the spec describes. Servers compare it with the official SDK's releases. */",
    `export const PROTOCOL_VERSION: string = ${quote(spec.get("info").get("version").text())};\n`,
    `export const DEFAULT_BASE_URL: string = ${quote(spec.get("servers").get("0").get("url").text())};\n`,
    `export type OperationId =\n${endpoints.map(({ id }) => `  | ${quote(id)}`).join("\n")};\n`,
    "export const operations: Record<OperationId, Operation> = {",
    ...endpoints.map(({ id, facts }) => `  ${id}: ${quote(facts)},`),
    "};\n",
  ].join("\n");
}

export function emitEndpoints(endpoints: Endpoint[]): string {
  return [
    'import type { ApiClient, Future, Input, Operation, Optional, RequestOptions, Schemas } from "./client.js";',
    'import { operations } from "./operations.js";',
    'import type { operations as Spec } from "./types.js";\n',
    "/** The params of each endpoint function, by the function's name. */",
    "export interface EndpointParams {",
    ...endpoints.map((endpoint) => `  ${endpoint.id}: ${paramsType(endpoint)};`),
    "}\n",
    CALL,
    ...endpoints.map(emitFunction),
  ].join("\n");
}

function emitFunction(endpoint: Endpoint): string {
  const { id, node, facts } = endpoint;
  const paragraphs = [node.get("summary").value, node.get("description").value, `\`${facts.method} ${facts.path}\``];
  if (node.get("deprecated").value) paragraphs.push("@deprecated");
  const lines = paragraphs.filter(Boolean).join("\n\n").replaceAll("*/", "*\\/").split("\n");
  return `/**
${lines.map((line) => ` * ${line}`.trimEnd()).join("\n")}
 */
export const ${id} = (
  client: ApiClient,
  params: EndpointParams[${quote(id)}]${needsParams(endpoint) ? "" : " = {}"},
  options?: RequestOptions,
): Promise<${emitReply(endpoint)}> => $call(client, operations.${id}, params, options);
`;
}

function paramsType({ id, parameters, content, constants }: Endpoint): string {
  const places = new Set(parameters.map((parameter) => parameter.get("in").text()));
  const parts = [...places].map((place) => `NonNullable<Spec[${quote(id)}]["parameters"][${quote(place)}]>`);
  if (content.exists) parts.push(contentType(content, `NonNullable<Spec[${quote(id)}]["requestBody"]>`));
  if (parts.length === 0) return "Record<string, never>";

  const fixed = Object.keys(constants).map(quote).join(" | ");
  const fields = fixed ? `Optional<${parts.join(" & ")}, ${fixed}>` : parts.join(" & ");
  const binary = content.get(PROTOBUF_TYPE).exists && parameters.length === 0 ? " | Uint8Array" : "";
  return `Input<${fields}>${binary}`;
}

function needsParams({ parameters, content }: Endpoint): boolean {
  const body = content.get(JSON_TYPE).get("schema").resolve();
  return (
    ["required", "allOf", "anyOf", "oneOf"].some((key) => body.get(key).exists) ||
    parameters.some((parameter) => parameter.get("required").value)
  );
}

function emitReply({ id, node, successes }: Endpoint): string {
  const result = schemaName(node.get("x-future").get("result"));
  if (result) return `Future<Schemas[${quote(result)}]>`;
  const types = successes.flatMap((response) => {
    const content = readContent(response);
    if (!content.exists) return ["void"];
    const status = response.key === "2XX" ? quote(response.key) : response.key;
    const json = contentType(content, `Spec[${quote(id)}]["responses"][${status}]`);
    return content.get(PROTOBUF_TYPE).exists ? [json, "Uint8Array"] : [json];
  });
  return [...new Set(types)].join(" | ");
}

/** Prefers the schema's name, which is what an editor then shows. */
function contentType(content: Node, owner: string): string {
  const name = schemaName(content.get(JSON_TYPE).get("schema"));
  return name ? `Schemas[${quote(name)}]` : `${owner}["content"][${quote(JSON_TYPE)}]`;
}
