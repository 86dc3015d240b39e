import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readSettings } from "../../src/runtime/tokenizer/hub/client.js";
import { directoryWith, failureOf } from "./files.js";

test("the cache is found in Python's order", () => {
  const env: NodeJS.ProcessEnv = { HF_HOME: "", DATA: "/data" };
  expect(readSettings(env).cache).toBe(join(homedir(), ".cache/huggingface/hub"));
  for (const [name, value, cache] of [
    ["XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"],
    ["HF_HOME", "~/hf", join(homedir(), "hf/hub")],
    ["HUGGINGFACE_HUB_CACHE", "$DATA/old", "/data/old"],
    ["HF_HUB_CACHE", "/new", "/new"],
  ] as const) {
    env[name] = value;
    expect(readSettings(env).cache).toBe(cache);
  }
});

test("the token is found in Python's order", async () => {
  const home = directoryWith({ token: "hf_home\n", other: "hf_path" });
  const env: NodeJS.ProcessEnv = {};
  expect(await readSettings(env).readToken()).toBeUndefined();
  for (const [name, value, token] of [
    ["HF_HOME", home, "hf_home"],
    ["HF_TOKEN_PATH", join(home, "other"), "hf_path"],
    ["HUGGING_FACE_HUB_TOKEN", "hf_old", "hf_old"],
    ["HF_TOKEN", " hf_new\r\n", "hf_new"],
    ["HF_HUB_DISABLE_IMPLICIT_TOKEN", "ON", undefined],
  ] as const) {
    env[name] = value;
    expect(await readSettings(env).readToken()).toBe(token);
  }
});

test("a token file written by PowerShell is read", async () => {
  const HF_HOME = directoryWith({ token: Buffer.from("\ufeffhf_abc\r\n", "utf16le") });
  expect(await readSettings({ HF_HOME }).readToken()).toBe("hf_abc");
});

test.each(['"hf_secret"', "HF_TOKEN=hf_secret", "# mine\nhf_secret"])(
  "the token file %j is refused, unquoted",
  async (token) => {
    const { message } = await failureOf(readSettings({ HF_HOME: directoryWith({ token }) }).readToken());
    expect(message).toMatch(/token must hold a Hugging Face token alone/);
    expect(message).not.toContain("hf_secret");
  },
);

test("the endpoint and offline mode are read as in Python", () => {
  expect(readSettings({})).toMatchObject({ endpoint: "https://huggingface.co", offline: false });
  expect(readSettings({ HF_ENDPOINT: "http://127.0.0.1:1/hf/" }).endpoint).toBe("http://127.0.0.1:1/hf");
  expect(readSettings({ TRANSFORMERS_OFFLINE: "True" }).offline).toBe(true);
  expect(readSettings({ HF_HUB_OFFLINE: "0", TRANSFORMERS_OFFLINE: "1" }).offline).toBe(false);
});
