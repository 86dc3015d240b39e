import * as OpenApiFetch from "openapi-fetch";
import type { Operation } from "../../generated/client.js";
import { operations } from "../../generated/operations.js";
import type { paths } from "../../generated/types.js";
import { withSignals } from "../core/abort.js";
import { holdProcess } from "../core/async.js";
import { invalid } from "../core/errors.js";
import { lowerCaseHeaders } from "../core/headers.js";
import { decodeJson, toStandardJson } from "../core/json.js";
import type { Result } from "./call.js";
import { PROTOBUF } from "./middleware/decode.js";
import { bodySerializer, defaultHeaders, pathSerializer } from "./request.js";
import type { Transport } from "./transport.js";

/** An openapi-fetch client, typed with the paths of the Tinker API. */
export type FetchClient = OpenApiFetch.Client<paths>;

/** An openapi-fetch client whose `fetch` is the transport's middleware. */
export function fetchClientOn(transport: Transport): FetchClient {
  const { baseUrl } = transport.config;
  return OpenApiFetch.default<paths>({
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
  const result = await transport.send(operation, encoded, fields, { signal });
  const {
    status,
    headers: { "content-length": _, ...replyHeaders },
  } = result.reply;
  // openapi-fetch would return the body of such a reply as typed data.
  if (result.error && status < 300) throw result.error;
  return new Response([204, 205, 304].includes(status) ? null : bodyOf(result), { status, headers: replyHeaders });
}

function bodyOf({ reply, value, error }: Result): Uint8Array | string {
  // The error's data is the body with any credentials that the server echoed removed.
  if (error) return typeof error.data === "object" ? JSON.stringify(error.data) : String(error.data ?? "");
  if (value instanceof Uint8Array) return value;
  return value === undefined ? "" : toStandardJson(new TextDecoder().decode(reply.body));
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
