import * as api from "tinkex/api";
import { expectTypeOf, test } from "vitest";
import type { OperationId } from "../../src/generated/operations.js";

declare const client: api.Client;

type Reply<Id extends OperationId> = Awaited<ReturnType<(typeof api)[Id]>>;
type IsLoose<T> = unknown extends T ? true : [T] extends [never] ? true : object extends Required<T> ? true : false;
type Result<T> = T extends { request_id: string }
  ? "operation" extends keyof T
    ? T extends api.Future<infer R>
      ? R
      : T
    : T
  : T;
type LooseIn<Replies> = { [Id in keyof Replies]: IsLoose<Replies[Id]> extends true ? Id : never }[keyof Replies];

test("every endpoint's reply is typed, and so is every future's result", () => {
  // A poll's reply includes every result there is. `waitForResult` gives the typed one.
  type Typed = Exclude<OperationId, "retrieveFuture">;
  expectTypeOf<LooseIn<{ [Id in Typed]: Reply<Id> }>>().toBeNever();
  expectTypeOf<LooseIn<{ [Id in Typed]: Result<Reply<Id>> }>>().toBeNever();
  expectTypeOf<
    LooseIn<{
      [Id in OperationId]: Exclude<Parameters<(typeof api)[Id]>[1], undefined> extends infer P
        ? unknown extends P
          ? P
          : 1
        : never;
    }>
  >().toBeNever();
  expectTypeOf<LooseIn<{ a: unknown; b: object; c: never; d: Result<api.Future>; e: string }>>().toEqualTypeOf<
    "a" | "b" | "c" | "d"
  >();
});

test("a future's result follows from the endpoint that made it", async () => {
  const step = await api.optimStep(client, { model_id: "m", seq_id: 1, adam_params: {} });
  expectTypeOf(await api.waitForResult(client, step)).toEqualTypeOf<api.Schemas["OptimStepResult"]>();
  const sample = await api.sampleAsync(client, {
    prompt: { chunks: [{ type: "encoded_text", tokens: new Int32Array(1) }] },
    sampling_params: {},
  });
  expectTypeOf((await api.waitForResult(client, sample)).sequences[0]?.tokens).toEqualTypeOf<number[] | undefined>();
  expectTypeOf(await api.deleteCheckpoint(client, { training_run_id: "r", kind: "weights", name: "a" })).toBeVoid();
});

test("params are checked", () => {
  void api.checkHealth(client);
  void api.listTrainingRuns(client, { limit: undefined }, { maxRetries: 0 });
  // @ts-expect-error seq_id is missing
  void api.optimStep(client, { model_id: "m", adam_params: {} });
  // @ts-expect-error the constant is wrong
  void api.getInfo(client, { model_id: "m", type: "info" });
  // @ts-expect-error there is no such kind
  void api.deleteCheckpoint(client, { training_run_id: "r", kind: "state", name: "a" });
  // @ts-expect-error a path param is missing
  void api.getSession(client, {});
});

test("the openapi-fetch client is typed by path", async () => {
  const { GET } = api.createFetchClient(client);
  const { data } = await GET("/api/v1/sessions/{session_id}", { params: { path: { session_id: "s" } } });
  expectTypeOf(data?.training_run_ids).toEqualTypeOf<string[] | undefined>();
  // @ts-expect-error: the path parameter is required.
  await GET("/api/v1/sessions/{session_id}");
  // @ts-expect-error: this path has no GET.
  await GET("/api/v1/optim_step");
});
