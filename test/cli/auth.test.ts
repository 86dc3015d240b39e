import { expect, test } from "vitest";
import { KEY } from "../support/clients.js";
import { cells, local, scripted, setEnv } from "./servers.js";
import { tinkex } from "./support.js";

test("auth status passes against a server that takes the key", async () => {
  const { server } = await local([], { config: { pjwt_auth_enabled: true } });
  const { status, stdout } = await tinkex(["auth", "status"]);
  expect([status, ...cells(stdout).slice(1)]).toEqual([
    0,
    ["url", "ok", `${server.baseUrl}, from TINKER_BASE_URL`],
    ["credential", "ok", "from TINKER_API_KEY"],
    ["server", "ok", "offers 1 model"],
    ["access", "ok", "accepted as local"],
    ["protocol", "ok", expect.stringMatching(/^level [\d.]+ is not refused$/)],
  ]);
});

test.each([
  ["url", /Set TINKER_BASE_URL/, { TINKER_BASE_URL: "localhost:1" }],
  ["credential", /Set TINKER_API_KEY/, { TINKER_API_KEY: "" }],
  ["server", /server is running/, {}, { drop: true }],
  ["server", /not a Tinker API/, {}, { status: 404 }],
  ["server", /not a Tinker API/, {}, { text: "<html>" }],
  ["server", /Try again later/, {}, { status: 503 }],
  ["access", /refuses the key from TINKER_API_KEY/, {}, { status: 401, json: { detail: `Bad key ${KEY}` } }],
  ["access", /billing/, {}, { status: 402 }],
  ["protocol", /Upgrade tinkex/, {}, { status: 400, json: { detail: "This SDK is no longer supported" } }],
])("auth status blames the %s and says %s", async (name, fix, env, reply = {}) => {
  await scripted({ "client/config": () => reply, get_server_capabilities: () => reply });
  setEnv(env);
  const { status, stdout, stderr } = await tinkex(["auth", "status", "-f", "json"]);
  const { ok, checks } = JSON.parse(stdout);
  expect([status, ok, checks.filter((check) => check.status === "failed")]).toMatchObject([1, false, [{ name }]]);
  expect(stderr).toMatch(fix);
  expect(stdout + stderr).not.toContain(KEY);
});

test.each([
  [401, 1, /refuses the key/],
  [500, 0, /^warning: Could not ask whose key this is/],
  [405, 0, /^$/],
])("auth status with a %d for the key's description exits with %d", async (reply, status, stderr) => {
  await scripted({
    get_server_capabilities: () => ({ json: { supported_models: [] } }),
    "auth/apikey/me": () => ({ status: reply }),
  });
  expect(await tinkex(["auth", "status"])).toMatchObject({ status, stderr: expect.stringMatching(stderr) });
});
