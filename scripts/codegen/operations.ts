import { compact, partsOf, schemaName } from "./schemas.js";
import type { Node } from "./spec.js";

export const POOLS = ["training", "sampling", "session", "futures", "telemetry", "default"] as const;
export const JSON_TYPE = "application/json";
export const PROTOBUF_TYPE = "application/x-protobuf";
const METHODS = ["get", "put", "post", "delete", "patch"];
const PATH_KEYS = ["parameters", "summary", "description"];
const PROSE = ["summary", "description", "deprecated", "externalDocs", "tags", "example", "examples"];
const OPERATION_KEYS = ["operationId", "parameters", "requestBody", "responses", ...PROSE];
const EXTENSIONS = ["x-pool", "x-retry", "x-timeout-ms", "x-raw-credential", "x-redirect-is-reply", "x-future"];
/** The other exports of `tinkex/api`, the generated file's own names, and the words that JavaScript reserves. */
const TAKEN = new Set(
  `createClient createFetchClient waitForResult operations arguments await break case catch class const continue debugger default delete
  do else enum eval export extends false finally for function if implements import in instanceof interface let new null
  package private protected public return static super switch this throw true try typeof var void while with yield`.split(
    /\s+/,
  ),
);

/** What the generator knows about one endpoint. */
export interface Endpoint {
  id: string;
  node: Node;
  parameters: Node[];
  /** The `content` of the request body. */
  content: Node;
  /** The 2xx responses. */
  successes: Node[];
  /** Required fields with one possible value, which callers need not pass. */
  constants: Record<string, unknown>;
  /** The `Operation` (see `client.ts`) that the runtime reads. */
  facts: Record<string, unknown>;
}

export function readEndpoints(spec: Node, messages: ReadonlySet<string>): Endpoint[] {
  const endpoints = new Map<string, Endpoint>();
  for (const item of spec.get("paths").children()) {
    if (!item.key.startsWith("/")) item.fail("a path begins with /");
    for (const node of item.children().filter(({ key }) => !PATH_KEYS.includes(key))) {
      if (!METHODS.includes(node.key)) node.fail(`expected one of ${[...METHODS, ...PATH_KEYS].join(", ")}`);
      const name = node.get("operationId");
      const id = name.text();
      if (!/^[a-z][A-Za-z0-9_]*$/.test(id)) name.fail("expected a function name, such as listThings");
      if (TAKEN.has(id) || endpoints.has(id)) name.fail(`the name ${id} is taken`);
      endpoints.set(id, readEndpoint(id, item, node, messages));
    }
  }
  return [...endpoints.values()];
}

function readEndpoint(id: string, item: Node, node: Node, messages: ReadonlySet<string>): Endpoint {
  node.onlyKeys([...OPERATION_KEYS, ...EXTENSIONS]);
  const parameters = readParameters(item, node);
  const content = readContent(node.get("requestBody"));
  const body = content.get(JSON_TYPE).get("schema");
  if (content.exists && node.key === "get") content.fail("a GET request has no body");
  if (content.exists && ![undefined, "object"].includes(body.resolve().get("type").value as string)) {
    body.fail("a request body must be an object, because its fields become the function's params");
  }

  const fields = parameters.map((parameter): Field => {
    const [name, schema] = [parameter.get("name").text(), parameter.get("schema")];
    return { name, schema, required: parameter.get("required").value === true };
  });
  // A field that only one branch of a union requires is not always required.
  const always = partsOf(body, ["allOf"]);
  const required = always.flatMap((part) => part.get("required").children());
  for (const [part, property] of partsOf(body, ["allOf", "anyOf", "oneOf"]).flatMap((part) =>
    part
      .get("properties")
      .children()
      .map((property) => [part, property] as const),
  )) {
    const name = property.key;
    if (parameters.some((other) => other.get("name").value === name)) property.fail("a parameter has the same name");
    const isAlways = always.some(({ value }) => value === part.value);
    fields.push({ name, schema: property, required: isAlways && required.some(({ value }) => value === name) });
  }
  const fixed = fields.filter((field) => field.required && field.schema.resolve().get("const").exists);
  const constants = Object.fromEntries(fixed.map(({ name, schema }) => [name, schema.resolve().get("const").value]));
  const isSecret = ({ schema }: Field): boolean =>
    [schema, schema.resolve()].some((part) => part.get("format").value === "password");
  const secrets = fields.filter(isSecret).map(({ name }) => name);

  const responses = node.get("responses");
  const successes = responses.children().filter(({ key }) => /^2(\d\d|XX)$/.test(key));
  if (successes.length === 0) responses.fail("a 2xx response is required");
  const replies = successes.map((response) => readContent(response).get(JSON_TYPE));
  const schemas = replies.filter(({ exists }) => exists).map((reply) => compact(reply.get("schema")));
  if (node.get("x-future").exists && !successes.every(isFuture)) responses.fail("with x-future, the reply is a Future");

  const facts = {
    id,
    method: node.key.toUpperCase(),
    path: item.key,
    ...readExtensions(node, messages),
    parameters: Object.fromEntries(parameters.map((entry) => [entry.get("name").text(), entry.get("in").text()])),
    urlParams: urlSchema(parameters),
    constants,
    secrets,
    body: content.exists ? compact(body) : undefined,
    reply: schemas.length > 1 ? { anyOf: schemas } : schemas[0],
    binaryReply: successes.some((response) => readContent(response).get(PROTOBUF_TYPE).exists) || undefined,
    mayBeEmpty: schemas.length < replies.length || undefined,
  };
  return { id, node, parameters, content, successes, constants, facts };
}

/** The path and query parameters as the schema of one object. An empty string would drop a filter or change the route. */
function urlSchema(parameters: Node[]): object | undefined {
  const inUrl = parameters.filter((parameter) => parameter.get("in").value !== "header");
  const nameOf = (parameter: Node): string => parameter.get("name").text();
  const schemaOf = (schema: Node): object => ({
    ...(schema.get("type").value === "string" && !schema.get("enum").exists && { minLength: 1 }),
    ...compact(schema),
  });
  if (inUrl.length === 0) return undefined;
  return {
    properties: Object.fromEntries(inUrl.map((parameter) => [nameOf(parameter), schemaOf(parameter.get("schema"))])),
    required: inUrl.filter((parameter) => parameter.get("required").value).map(nameOf),
  };
}

interface Field {
  name: string;
  schema: Node;
  required: boolean;
}

const isFuture = (response: Node): boolean =>
  schemaName(readContent(response).get(JSON_TYPE).get("schema")) === "Future";

function readParameters(item: Node, node: Node): Node[] {
  const parameters = new Map<string, Node>();
  for (const entry of [...item.get("parameters").children(), ...node.get("parameters").children()]) {
    const parameter = entry.resolve();
    const name = parameter.get("name").text();
    const place = parameter.get("in").oneOf(["path", "query", "header"]);
    if ((parameters.get(name)?.get("in").value ?? place) !== place) entry.fail(`two parameters are named ${name}`);
    if (place === "path" && !item.key.includes(`{${name}}`)) entry.fail(`the path has no {${name}}`);
    parameter.onlyKeys(["name", "in", "required", "schema", ...PROSE]);
    if (place === "path") parameter.get("required").oneOf([true]);
    compact(parameter.get("schema"));
    parameters.set(name, parameter);
  }
  for (const [, name = ""] of item.key.matchAll(/\{(.*?)\}/g)) {
    if (parameters.get(name)?.get("in").value !== "path") node.fail(`{${name}} is not declared as a path parameter`);
  }
  return [...parameters.values()];
}

/** The `content` of a request body or a response, which is JSON and may be protobuf as well. */
export function readContent(owner: Node): Node {
  const content = owner.resolve().get("content");
  for (const media of content.children()) {
    if (media.key !== JSON_TYPE && media.key !== PROTOBUF_TYPE) media.fail("only JSON and protobuf are supported");
  }
  if (content.exists && !content.get(JSON_TYPE).exists) content.fail(`${JSON_TYPE} is required`);
  return content;
}

function readExtensions(node: Node, messages: ReadonlySet<string>): Record<string, unknown> {
  const read = <T>(key: string, parse: (value: Node) => T): T | undefined =>
    node.get(key).exists ? parse(node.get(key)) : undefined;
  return {
    pool: read("x-pool", (pool) => pool.oneOf(POOLS)) ?? "default",
    retry: read("x-retry", (retry) => retry.oneOf(["short", "none"])) ?? "short",
    timeoutMs: read("x-timeout-ms", (ms) =>
      typeof ms.value === "number" && ms.value > 0 ? ms.value : ms.fail("expected milliseconds"),
    ),
    rawCredential: read("x-raw-credential", (flag) => flag.oneOf([true, false])),
    redirectIsReply: read("x-redirect-is-reply", (flag) => flag.oneOf([true, false])),
    future: read("x-future", (future) => {
      future.onlyKeys(["result", "requestType", "protobuf"]);
      const [result, type, protobuf] = [future.get("result"), future.get("requestType"), future.get("protobuf")];
      if (protobuf.exists && !messages.has(protobuf.text())) protobuf.fail("tinker.proto has no such message");
      return {
        result: schemaName(result) ?? result.fail("expected a $ref to the result's schema"),
        requestType: type.exists ? type.text() : undefined,
        protobuf: protobuf.value,
      };
    }),
  };
}
