import { unescape as percentDecode } from "node:querystring";
import type { Operation } from "../generated/client.js";
import { operations } from "../generated/operations.js";
import { messageOf } from "../runtime/core/errors.js";
import { findMismatch } from "../runtime/core/validation.js";
import { PROTOBUF } from "../runtime/http/middleware/decode.js";
import { BACKWARD_ENVELOPE, FORWARD_ENVELOPE } from "../runtime/wire/batch.js";
import { splitFields } from "../runtime/wire/params.js";
import { decodeTrainingRequest } from "./protobuf.js";
import { Refusal } from "./refusal.js";

/** A request that has been read to its end. */
export interface Incoming {
  method: string;
  url: URL;
  headers: Record<string, string | undefined>;
  body: Uint8Array;
  /** Aborts when the client has gone. */
  signal: AbortSignal;
}

const ROUTES = Object.values(operations).map((operation) => ({
  operation,
  pattern: new RegExp(`^${operation.path.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`),
}));

export interface Route {
  operation: Operation;
  values: Record<string, string>;
}

export function findRoute({ method, url }: Incoming): Route {
  const candidates = ROUTES.filter(({ pattern }) => pattern.test(url.pathname));
  const route = candidates.find(({ operation }) => operation.method === method);
  if (!route) throw new Refusal(candidates.length > 0 ? 405 : 404, `The API has no ${method} ${url.pathname}.`);
  const groups = Object.entries(route.pattern.exec(url.pathname)?.groups ?? {});
  return {
    operation: route.operation,
    values: Object.fromEntries(groups.map(([name, value]) => [name, percentDecode(value)])),
  };
}

/** The params of a request as its endpoint function takes them. A binary forward-only pass comes out as `forward`. */
export function readParams(
  { operation, values }: Route,
  { url, headers, body }: Incoming,
): { operation: Operation; params: object } {
  const query = [...url.searchParams].filter(([name]) => operation.parameters[name] === "query");
  if (!operation.body) return { operation, params: { ...Object.fromEntries(query), ...values } };
  if (headers["content-type"]?.includes(PROTOBUF)) return readProtobuf(operation, body);
  let json: object;
  try {
    json = JSON.parse(new TextDecoder().decode(body));
  } catch (error) {
    throw new Refusal(400, `The body is not JSON: ${messageOf(error)}`);
  }
  const found = findMismatch(operation.body, json, "request");
  if (found) throw new Refusal(422, `body${found.at} ${found.problem}.`);
  return { operation, params: { ...json, ...Object.fromEntries(query), ...values } };
}

function readProtobuf({ id }: Operation, body: Uint8Array): { operation: Operation; params: object } {
  if (id !== "forwardBackward") throw new Refusal(415, "Only /forward_backward takes protobuf.");
  try {
    const { model_id, seq_id, forward_only, ...fields } = decodeTrainingRequest(body);
    const [envelope, input] = splitFields(forward_only ? FORWARD_ENVELOPE : BACKWARD_ENVELOPE, fields);
    if (seq_id < 1) throw new Error("seq_id must be 1 or more");
    return forward_only
      ? { operation: operations.forward, params: { ...envelope, model_id, seq_id, forward_input: input } }
      : {
          operation: operations.forwardBackward,
          params: { ...envelope, model_id, seq_id, forward_backward_input: input },
        };
  } catch (error) {
    throw new Refusal(422, `The body is not a valid ForwardBackwardRequest: ${messageOf(error)}.`);
  }
}
