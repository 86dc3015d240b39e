import { context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { checkHealth } from "tinkex/api";
import { expect, onTestFinished, test } from "vitest";
import { batch, failure, KEY, prompt, scriptedApi, scriptedTraining, serviceFor } from "../support/clients.js";
import { scriptedServer } from "../support/scripted.js";

test("a program that does not trace sends no trace context", async () => {
  const { client, server } = await scriptedApi();
  await checkHealth(client);
  expect(server.requests[0].headers).not.toHaveProperty("traceparent");
});

function startTracing() {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => {
    for (const part of [trace, context, propagation]) part.disable();
  });
  const spans = () => exporter.getFinishedSpans();
  const inTrace = (task) => trace.getTracer("test").startActiveSpan("user", (span) => task().finally(() => span.end()));
  const parentOf = (span) => spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
  const lineage = (span) => (span ? [...lineage(parentOf(span)), span.name] : []);
  return { spans, inTrace, tree: () => spans().map((span) => lineage(span).join(" > ")) };
}

test("each method is a span under the caller's, with its requests below it, however the calls overlap", async () => {
  const { inTrace, tree } = startTracing();
  const { service } = serviceFor(await scriptedServer());
  const training = await service.createLoraTrainingClient({ base_model: "b" });
  const sampler = await service.createSamplingClient({ base_model: "b" });
  await inTrace(() =>
    Promise.all([training.forwardBackward(batch()), training.optimStep({}), sampler.sample(prompt())]),
  );
  expect(tree()).toContain("tinkex.createLoraTrainingClient > POST /api/v1/client/config");
  const routes = { forwardBackward: "forward_backward", optimStep: "optim_step", sample: "asample" };
  expect(new Set(tree().filter((line) => line.startsWith("user >")))).toEqual(
    new Set(
      Object.entries(routes).flatMap(([method, route]) => [
        `user > tinkex.${method}`,
        `user > tinkex.${method} > POST /api/v1/${route}`,
        `user > tinkex.${method} > POST /api/v1/retrieve_future`,
      ]),
    ),
  );
});

test("a request is one span over its retries, and every attempt carries its context", async () => {
  const { spans } = startTracing();
  const { time, client, server } = await scriptedApi({ healthz: [{ status: 503 }] });
  await time.run(checkHealth(client));
  expect(spans()).toHaveLength(1);
  const [span] = spans();
  expect([span.kind, span.attributes]).toEqual([
    SpanKind.CLIENT,
    {
      "http.request.method": "GET",
      "http.request.resend_count": 1,
      "http.response.status_code": 200,
      "server.address": "127.0.0.1",
      "server.port": server.port,
      "url.full": `${server.baseUrl}/api/v1/healthz`,
      "url.template": "/api/v1/healthz",
    },
  ]);
  const { traceId, spanId } = span.spanContext();
  expect(server.requests.map(({ headers }) => headers.traceparent)).toEqual(
    Array(2).fill(`00-${traceId}-${spanId}-01`),
  );
});

test("a failure marks its spans, without the key", async () => {
  const { spans } = startTracing();
  const { training } = await scriptedTraining({ optim_step: [{ status: 403, json: { detail: `Bad key ${KEY}` } }] });
  await failure(training.optimStep({}));
  const failed = spans().filter(({ status }) => status.code === SpanStatusCode.ERROR);
  expect(failed.map(({ name, attributes }) => [name, attributes["error.type"]])).toEqual([
    ["POST /api/v1/optim_step", "api_status"],
    ["tinkex.optimStep", "api_status"],
  ]);
  for (const { status } of failed) expect(status.message).toContain("Bad key [redacted]");
});

test("heartbeats do not add to the trace that opened the session", async () => {
  const { spans, inTrace } = startTracing();
  const { time, server } = await inTrace(() => scriptedTraining());
  const before = spans().length;
  await time.advance(400_000);
  expect(server.to("session_heartbeat")).toHaveLength(41);
  expect(spans()).toHaveLength(before);
});
