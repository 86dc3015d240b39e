import { randomUUID } from "node:crypto";
import createFetchClient, { defaultPathSerializer } from "openapi-fetch";
import type { Operation } from "../../generated/client.js";
import { invalid } from "../core/errors.js";
import { lowerCaseHeaders } from "../core/headers.js";
import { encodeJson } from "../core/json.js";
import { isRecord, suggest } from "../core/validation.js";
import type { Call } from "./call.js";
import { PROTOBUF } from "./middleware/decode.js";

type Built = Pick<Call, "url" | "headers" | "body">;

/** Stands in for `Request`, which would wrap the body in a stream that can be sent only once. */
class PlainRequest {
  constructor(
    readonly url: string,
    readonly init: { body: Uint8Array | undefined },
  ) {}
}

/** What openapi-fetch is told. The layers read and check the real reply. */
const HANDLED = { ok: true, status: 204, headers: new Map() } as unknown as Response;

const builder = createFetchClient<Record<string, Record<"post", object>>>({
  Request: PlainRequest as unknown as typeof Request,
  bodySerializer: (body: unknown) => (body instanceof Uint8Array ? body : encodeJson(body)),
  // Ids hold colons, which the hosted service is known to take unescaped.
  pathSerializer: (path, values) => defaultPathSerializer(path, values).replaceAll("%3A", ":"),
});

/** Has openapi-fetch build the request for an operation, with `send` behind its `fetch`. */
export function request(
  baseUrl: string,
  operation: Operation,
  params: object,
  given: Record<string, string> | undefined,
  send: (built: Built) => Promise<unknown>,
): Promise<unknown> {
  const { path, query, header, body } = sortParams(operation, params);
  // These do not go through openapi-fetch, whose `Headers` would cost more than all else that it does.
  const headers: Record<string, string> = {};
  if (body) headers["content-type"] = body instanceof Uint8Array ? PROTOBUF : "application/json";
  if (operation.method !== "GET") headers["x-idempotency-key"] = randomUUID();
  Object.assign(headers, lowerCaseHeaders(header, invalid), given);
  let sent: Promise<unknown> | undefined;
  const init = {
    baseUrl,
    method: operation.method,
    params: { path, query },
    body,
    // It does not wait for the reply, or all that it has built would stay in memory for the length of a poll.
    fetch({ url, init }: PlainRequest): Response {
      sent = send({ url, headers, body: init.body });
      return HANDLED;
    },
  };
  const building = builder.request(operation.method as "post", operation.path, init as never);
  return sent ?? building.then(() => sent);
}

type Sorted = Record<"path" | "query" | "header", Record<string, unknown>> & { body: unknown };

function sortParams({ id, parameters, constants, body }: Operation, params: object): Sorted {
  const fields: Record<string, unknown> = {};
  const sorted: Sorted = { path: {}, query: {}, header: {}, body: body && fields };
  if (params instanceof Uint8Array && body) return { ...sorted, body: params };
  if (!isRecord(params)) throw invalid(`The params of ${id} must be an object.`);
  const given = Object.assign({}, params, constants);
  for (const name of Object.keys(given)) {
    const value = given[name];
    if (value === undefined) continue;
    const place = Object.hasOwn(parameters, name) ? parameters[name] : undefined;
    if (place) sorted[place][name] = checkParameter(name, value, place);
    else if (name === "signal" && value instanceof AbortSignal)
      throw invalid(`Options come third: ${id}(client, params, { signal }).`);
    else if (body) fields[name] = value;
    else throw invalid(`${id} has no param ${name}; ${suggest(name, Object.keys(parameters))}.`);
  }
  const missing = Object.keys(parameters).find((name) => parameters[name] === "path" && !(name in sorted.path));
  if (missing) throw invalid(`${id} needs the param ${missing}.`);
  return sorted;
}

function checkParameter(name: string, value: unknown, place: string): unknown {
  if (value instanceof Date) return value.toISOString();
  if (typeof value === "number" && !Number.isFinite(value)) throw invalid(`${name} is ${value}.`);
  if (place === "header") return String(value);
  if (/\p{Surrogate}/u.test(String(value))) throw invalid(`${name} holds half of a Unicode character.`);
  if (place === "query" && [value].flat().some(isRecord)) throw invalid(`${name} cannot be or hold an object.`);
  if (place === "query") return value;
  // Servers undo the escaping before they route, so an escaped slash would still lead to another endpoint.
  if (typeof value === "object" || /^\.{0,2}$|[/\\]/.test(String(value))) {
    throw invalid(`${name} must be one part of a path: not empty, "." or "..", and without slashes.`);
  }
  return String(value);
}
