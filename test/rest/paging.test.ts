import { describe, expect, test } from "vitest";
import { failure } from "../support/clients.js";
import { all, scriptedRest } from "./support.js";

const TIME = "2026-12-25T04:03:54.704244Z";
const upTo = (length, first = 0) => Array.from({ length }, (_, i) => String(first + i));
const run = (id) => ({
  training_run_id: id,
  base_model: "b",
  model_owner: "o",
  is_lora: true,
  last_request_time: TIME,
});
const checkpoint = (id) => ({ checkpoint_id: id, checkpoint_type: "training", time: TIME, tinker_path: id });
const summary = (id) => ({ session_id: id, created_at: TIME, owner: "o", project_id: "p", checkpoints_count: 0 });
const idsOf = async (items) =>
  (await all(items)).map((item) => item.training_run_id ?? item.tinker_path ?? item.session_id ?? item);

describe.each([
  ["listTrainingRuns", {}, "training_runs", (ids, cursor) => ({ training_runs: ids.map(run), cursor })],
  ["listCheckpoints", {}, "checkpoints", (ids, cursor) => ({ checkpoints: ids.map(checkpoint), cursor })],
  [
    "listCheckpoints",
    { training_run_id: "r" },
    "training_runs/r/checkpoints",
    (ids, cursor) => ({ checkpoints: ids.map(checkpoint), cursor }),
  ],
  ["listSessions", {}, "sessions", (sessions) => ({ sessions })],
])("%s %j", (method, params, route, reply) => {
  async function listing(ids, adapt = (asked) => asked) {
    const page = ({ query }) => {
      const given = new URLSearchParams(query);
      const { offset, limit } = adapt({
        offset: Number(given.get("offset")),
        limit: Number(given.get("limit") ?? 100),
      });
      return { json: reply(ids.slice(offset, offset + limit), { offset, limit, total_count: ids.length }) };
    };
    const { rest, server } = await scriptedRest({ [route]: page });
    return { list: (more, options) => rest[method]({ ...params, ...more }, options), asked: () => server.to(route) };
  }

  test.each([
    ["pages as asked", (asked) => asked, 230],
    ["has a smaller limit of its own", ({ offset }) => ({ offset, limit: 60 }), 230],
    ["ignores limit and offset", () => ({ offset: 0, limit: 1000 }), 230],
    ["ignores the offset", () => ({ offset: 0, limit: 100 }), 100],
  ])("yields each item once from a server that %s", async (_, adapt, count) => {
    expect(await idsOf((await listing(upTo(230), adapt)).list())).toEqual(upTo(count));
  });

  test("takes limit and offset over the whole list, and fetches no more than it needs", async () => {
    const { list, asked } = await listing(upTo(400));
    expect(await idsOf(list({ limit: 0 }))).toEqual([]);
    expect(await idsOf(list({ offset: 5, limit: 120 }))).toEqual(upTo(120, 5));
    expect(asked()).toHaveLength(2);
  });

  test("repeats nothing when items are added meanwhile", async () => {
    const ids = upTo(150);
    const seen = [];
    for await (const item of (await listing(ids)).list()) if (seen.push(item) === 1) ids.unshift("x", "y");
    expect(await idsOf(seen)).toEqual(upTo(150));
  });

  // Sessions cannot be deleted.
  if (route !== "sessions")
    test("skips nothing when each item is deleted as it comes", async () => {
      const ids = upTo(250);
      const seen = [];
      for await (const item of (await listing(ids)).list()) seen.push(item) && ids.shift();
      expect(await idsOf(seen)).toEqual(upTo(250));
    });

  test("stops at an abort, and refuses a mistyped param", async () => {
    const { list } = await listing(upTo(3));
    const controller = new AbortController();
    const items = list({}, { signal: controller.signal })[Symbol.asyncIterator]();
    await items.next();
    controller.abort("mine");
    await expect(items.next()).rejects.toBe("mine");
    expect((await failure(all(list({ Limit: 1 })))).message).toContain("did you mean limit");
  });
});

test("a run's list without a cursor is whole", async () => {
  const route = "training_runs/r/checkpoints";
  const { rest, server } = await scriptedRest({ [route]: () => ({ json: { checkpoints: upTo(3).map(checkpoint) } }) });
  expect(await idsOf(rest.listCheckpoints({ training_run_id: "r", offset: 1 }))).toEqual(["1", "2"]);
  expect(server.to(route).map(({ query }) => query)).toEqual([undefined]);
});

describe.each([
  ["searchCheckpoints", "checkpoints", checkpoint, "last_checkpoint_uuid"],
  ["searchSessions", "sessions", summary, "last_session_id"],
])("%s", (method, field, item, last) => {
  const cursor = (id) => id && { last_created_at: TIME, [last]: id };
  const page = (ids, next) => ({ json: { [field]: ids.map(item), next_cursor: cursor(next) } });

  test.each([
    ["a null cursor", page(["1", "2"], null), ["0", "1", "2"]],
    ["a repeated cursor", page(["2"], "a"), ["0", "1", "2"]],
    ["an empty page", page([], "b"), ["0", "1"]],
    ["a repeated page", page(["0", "1"], "b"), ["0", "1"]],
  ])("sends the cursor back untouched, and ends on %s", async (_, second, ids) => {
    const { rest, server } = await scriptedRest({ [`${field}/search`]: [page(["0", "1"], "a"), second] });
    const filter = { user_metadata: { team: "x" } };
    expect(await idsOf(rest[method](filter))).toEqual(ids);
    expect(server.to(`${field}/search`).map(({ json }) => json)).toEqual([
      { ...filter, limit: 100 },
      { ...filter, limit: 100, cursor: cursor("a") },
    ]);
  });
});
