import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { csv } from "../../src/cli/output/table.js";
import { scratch } from "../support/scratch.js";
import { always, cells, jsonOf, scripted } from "./servers.js";
import { tinkex } from "./support.js";

const event = (event_info, estimated_cost_usd, base_model = "m") => ({
  bucket_start: "2026-11-01T00:00:00Z",
  bucket_end: "2026-11-01T01:00:00Z",
  user_name: "=1+1",
  base_model,
  event_info,
  estimated_cost_usd,
});
const USAGE = {
  data: [
    event({ type: "training", token_count: 1000 }, 2),
    event({ type: "sampling_prefill", token_count: 7, cached: true }, 0.25),
    event({ type: "training", token_count: 500 }, -0.5),
    event({ type: "storage", gigabyte_hours: 1.5 }, null, null),
  ],
  sessions: { s: { user_metadata: { note: 'a,"b"\nc' } }, t: {} },
};
const SPAN = ["billing", "usage", "2026-11-01", "2026-11-02T08:00"];
const rows = (text) => parse(text, { columns: true });

test("billing usage sums the hours for people, and keeps them for scripts", async () => {
  const server = await scripted({ "billing/usage/events": always(USAGE) });
  expect(cells((await tinkex(SPAN)).stdout)).toEqual([
    ["MODEL", "TYPE", "AMOUNT", "UNIT", "USD"],
    ["-", "storage", "1.5", "GB-hours", "-"],
    ["m", "sampling_prefill (cached)", "7", "tokens", "0.25"],
    ["m", "training", "1,500", "tokens", "1.50"],
    [""],
    ["Estimated cost: 1.75 USD (1 of 4 entries have no price, and are left out)"],
  ]);
  expect(decodeURIComponent(server.requests.at(-1).query)).toBe(
    "starting_on=2026-11-01T00:00:00Z&ending_before=2026-11-02T08:00:00Z",
  );
  expect(await jsonOf(...SPAN)).toEqual(USAGE);

  const directory = scratch();
  const { stdout } = await tinkex([...SPAN, "--csv", "-", "--sessions-csv", join(directory, "s.csv")]);
  expect(rows(stdout)[2]).toMatchObject({
    user_name: "'=1+1",
    token_count: "500",
    count: "",
    estimated_cost_usd: "-0.5",
  });
  expect(rows(readFileSync(join(directory, "s.csv")))).toEqual([
    { session_id: "s", key: "note", value: 'a,"b"\nc' },
    { session_id: "t", key: "", value: "" },
  ]);
  const refused = await tinkex([...SPAN, "--csv", join(directory, "no", "u.csv")]);
  expect(refused).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/u\.csv \(ENOENT.*that its folder exists\.\n$/),
  });
  expect(readdirSync(directory)).toEqual(["s.csv"]);
});

test("billing checkpoint-storage", async () => {
  const item = {
    project_id: "p",
    checkpoint_count: 2,
    size_bytes: 2.5e9,
    size_gigabytes: 2.5,
    estimated_monthly_cost_usd: 0.25,
  };
  const server = await scripted({ "billing/usage/checkpoints/current": always({ data: [item] }) });
  const argv = ["billing", "checkpoint-storage", "--project-id", "p"];
  expect(cells((await tinkex(argv)).stdout)[1]).toEqual(["p", "-", "2", "2.5 GB", "0.25"]);
  expect(server.requests.at(-1).query).toBe("project_id=p");
  expect(rows((await tinkex([...argv, "--csv", "-"])).stdout)).toMatchObject([{ size_bytes: "2500000000" }]);
});

test.each([
  ["+1", "'+1"],
  ["@SUM(A1)", "'@SUM(A1)"],
  ["-1+A1", "'-1+A1"],
  [" =A1", "' =A1"],
  ["\t=A1", "\t'=A1"],
  ["\r=A1", "\\u000d=A1"],
  ["a;=A1", "a;'=A1"],
  ["\x1b[2J", "\\u001b[2J"],
  ["-12.5", "-12.5"],
  [-1e-7, "-1e-7"],
  ["a-b@c", "a-b@c"],
])("the cell %j is written as %j", (given, written) => {
  expect(rows(csv([given], { cell: (value) => value }))).toEqual([{ cell: written }]);
});
