import createClient from "openapi-fetch";
import { type Call, type Middleware, ServiceClient } from "tinkex";
import { work } from "./work.js";

/** Passes each call through a real openapi-fetch client. It adds a `Request` and a `Response`, and no JSON work. */
const throughOpenApiFetch: Middleware = (next) => {
  const client = createClient<Record<string, { post: { requestBody: { content: { "*/*": unknown } } } }>>();
  const send = async (request: Request, { operation, signal }: Call): Promise<Response> => {
    const { method, url } = request;
    const body = new Uint8Array(await request.arrayBuffer());
    const reply = await next({ operation, method, url, headers: Object.fromEntries(request.headers), body, signal });
    return new Response(reply.body, reply);
  };
  return async (call) => {
    const { data, response } = await client.POST(call.url, {
      headers: call.headers,
      body: call.body,
      bodySerializer: (body: unknown) => body,
      parseAs: "arrayBuffer",
      fetch: (request) => send(request, call),
    });
    const body = new Uint8Array((data as ArrayBuffer | undefined) ?? new ArrayBuffer(0));
    return { status: response.status, headers: Object.fromEntries(response.headers), body };
  };
};

const MIDDLEWARE: Record<string, Middleware[]> = { passThrough: [(next) => next], openApiFetch: [throughOpenApiFetch] };

await work(async (baseUrl, trains) => {
  const service = new ServiceClient({ baseUrl, apiKey: "tml-bench", middleware: MIDDLEWARE[process.argv[5] ?? ""] });
  const training = trains ? await service.createLoraTrainingClient({ base_model: "b" }) : undefined;
  const sampler = trains ? undefined : await service.createSamplingClient({ base_model: "b" });
  return {
    sample: async (params) => sampler?.sample(params),
    step: (data) =>
      Promise.all([training?.forwardBackward({ data, loss_fn: "cross_entropy" }), training?.optimStep({})]),
  };
});
