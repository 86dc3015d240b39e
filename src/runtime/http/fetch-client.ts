import createOpenApiClient, { type Client } from "openapi-fetch";
import type { Operation } from "../../generated/client.js";
import { operations } from "../../generated/operations.js";
import type { paths } from "../../generated/types.js";
import { withSignals } from "../core/abort.js";
import { holdProcess } from "../core/async.js";
import { invalid } from "../core/errors.js";
import { lowerCaseHeaders } from "../core/headers.js";
import { decodeJson } from "../core/json.js";
import { PROTOBUF } from "./middleware/decode.js";
import { bodySerializer, defaultHeaders, pathSerializer } from "./request.js";
import type { Transport } from "./transport.js";

/** An openapi-fetch client, typed with the paths of the Tinker API. */
export type FetchClient = Client<paths>;

/** An openapi-fetch client whose `fetch` is the transport's middleware. */
export function fetchClientOn(transport: Transport): FetchClient {
  const { baseUrl } = transport.config;
  return createOpenApiClient<paths>({
    baseUrl,
    bodySerializer,
    pathSerializer,
    fetch: (request) =>
      holdProcess(() =>
        withSignals([request.signal, transport.signal], (signal) => send(transport, request, signal)).finally(
          // A Request that is garbage collected stops following the caller's signal, so this keeps a reference to it.
          () => request,
        ),
      ),
  });
}

async function send(transport: Transport, request: Request, signal: AbortSignal): Promise<Response> {
  const operation = findOperation(transport.config.baseUrl, request);
  const headers = { ...defaultHeaders(operation), ...lowerCaseHeaders(Object.fromEntries(request.headers), invalid) };
  const body = request.body ? new Uint8Array(await request.arrayBuffer()) : undefined;
  // The transport reads the body's fields only to find the credentials among them.
  const hasSecrets = body && operation.secrets.length > 0 && headers["content-type"] !== PROTOBUF;
  const fields = hasSecrets ? Object(decodeJson(body)) : {};
  const encoded = { url: request.url, headers, body };
  const { reply, value, error } = await transport.send(operation, encoded, fields, { signal });
  // openapi-fetch would return the body of such a reply as typed data.
  if (error && reply.status < 300) throw error;

  // The body is rebuilt from the decoded one: an error has its credentials removed, and Python's NaN has become null.
  const content = reply.status < 300 ? value : error?.data;
  const isRaw = content instanceof Uint8Array || (error && typeof content === "string");
  const { "content-length": _, ...replyHeaders } = reply.headers;
  const isEmpty = content === undefined || [204, 205, 304].includes(reply.status);
  return new Response(isEmpty ? null : isRaw ? content : toJson(content), {
    status: reply.status,
    headers: replyHeaders,
  });
}

/** `JSON.stringify` would write an infinite logprob as null. `JSON.parse` reads 1e999 as Infinity. */
function toJson(value: unknown): string {
  const marker = crypto.randomUUID();
  const mark = (_key: string, item: unknown): unknown =>
    item === Infinity ? marker : item === -Infinity ? `-${marker}` : item;
  return JSON.stringify(value, mark).replaceAll(`"${marker}"`, "1e999").replaceAll(`"-${marker}"`, "-1e999");
}

/** Matches the URL and not the template, because the user's openapi-fetch middleware may have replaced the request. */
function findOperation(baseUrl: string, { url, method }: Request): Operation {
  if (!url.startsWith(`${baseUrl}/`)) {
    const hint = "Pass baseUrl to createClient, not to a single request.";
    throw invalid(`The request is not to ${baseUrl}, so it cannot have this client's credential.`, { hint });
  }
  const path = url.slice(baseUrl.length).replace(/[?#].*/, "");
  const missing = /%7B(\w+)%7D/.exec(path)?.[1];
  const segments = path.split("/");
  const countParams = (operation: Operation): number => operation.path.split("{").length;
  const [operation] = Object.values(operations)
    .filter((candidate) => {
      const template = candidate.path.split("/");
      const fits = (part: string, i: number): boolean => part.includes("{") || part === segments[i];
      return candidate.method === method && template.length === segments.length && template.every(fits);
    })
    .sort((a, b) => countParams(a) - countParams(b));
  if (!operation) throw invalid(`The API has no operation ${method} ${path}.`);
  // Without `params.path`, openapi-fetch skips the path serializer and leaves the template as it is.
  if (missing && operation.path.includes(`{${missing}}`)) throw invalid(`${missing} is missing.`, { param: missing });
  return operation;
}
