import { appendFileSync, mkdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { batch, failure } from "../support/clients.js";
import { TAG } from "../support/clock.js";
import { scratch } from "../support/scratch.js";
import { fileStore, inAnHour, localRest, noise, scriptedRest, WEIGHTS } from "./support.js";

const CONFIG = "adapter_config.json";
const [START, FINISH] = ["external_weights_upload_start", "external_weights_upload_finish"];
const weights = noise(200_000);
const PLAIN = '{\n"base_model_name_or_path": "b", "r": 8}';

async function uploading({ config = PLAIN, steps, names = [CONFIG, WEIGHTS], options } = {}) {
  const directory = scratch();
  if (config !== null) writeFileSync(join(directory, CONFIG), config);
  writeFileSync(join(directory, WEIGHTS), weights);
  const store = await fileStore({}, steps);
  const start = ({ count }) => {
    const signed = names.map((name) => [name, { url: `${store.url}&n=${count}`, headers: { "X-Signed": "1" } }]);
    return { json: { upload_id: `u${count}`, expires: inAnHour(), urls_v2: Object.fromEntries(signed) } };
  };
  const setup = await scriptedRest({ [START]: start, [FINISH]: () => ({ json: { tinker_path: "made" } }) }, options);
  const upload = (params) =>
    setup.time.run(setup.rest.uploadCheckpoint({ directory, onProgress: store.onProgress, ...params }));
  return { ...setup, store, directory, upload };
}

test("an adapter that is downloaded and uploaded computes what it did before", async () => {
  const { rest, service, training } = await localRest();
  await Promise.all([training.forwardBackward(batch()), training.optimStep({ learning_rate: 0.1 })]);
  const saved = await training.saveState({ name: "trained" });
  const { directory } = await rest.downloadCheckpoint({ path: saved.path, directory: scratch() });
  const { path } = await rest.uploadCheckpoint({ directory });
  const again = await service.createTrainingClientFromState({ path, optimizer: false });
  expect((await again.forward(batch())).loss_fn_outputs).toEqual((await training.forward(batch())).loss_fn_outputs);
});

test.each([{}, { fetch }])(
  "files are sent with their length and signed headers, and resent after a failure",
  async (given) => {
    const steps = [{}, { drop: true }, { hang: true }];
    const { upload, store } = await uploading({ steps, options: { ...given, headers: { "x-client": "1" } } });
    expect(await upload()).toEqual({ path: "made" });
    expect(store.requests.map(({ body }) => body.length)).toEqual([PLAIN.length, 200_000, 200_000, 200_000]);
    const { body, headers } = store.requests.at(-1);
    expect([body.equals(weights), headers["content-length"]]).toEqual([true, "200000"]);
    expect(Object.keys(headers).filter((name) => name !== TAG && name.startsWith("x-"))).toEqual(["x-signed"]);
    expect(store.progress.at(-1)).toEqual({ file: WEIGHTS, loadedBytes: 200_000, totalBytes: 200_000 });
  },
);

test("expired URLs restart the upload once", async () => {
  const denied = { status: 403 };
  const { upload, store, server } = await uploading({ steps: [{}, denied, {}, {}, denied, denied] });
  await upload();
  expect(store.requests.map(({ url }) => url.at(-1))).toEqual(["1", "1", "2", "2"]);
  expect((await failure(upload())).status).toBe(403);
  expect(server.to(FINISH).map(({ json }) => json.upload_id)).toEqual(["u2"]);
});

test.each([
  ["grows", (file) => appendFileSync(file, "x")],
  ["shrinks", (file) => truncateSync(file, 10)],
])("a file that %s meanwhile makes no checkpoint", async (_, change) => {
  const { upload, directory, server } = await uploading();
  const onProgress = ({ file }) => file === WEIGHTS && change(join(directory, WEIGHTS));
  expect((await failure(upload({ onProgress }))).message).toContain("changed during the upload");
  expect(server.to(FINISH)).toEqual([]);
});

test.each([
  [{ target_modules: "all-linear" }, {}, { rank: 8 }],
  [{ target_modules: ["q_proj", "mystery"] }, {}, { rank: 8 }],
  [{ target_modules: ["q_proj", "v_proj"] }, {}, { rank: 8, train_attn: true, train_mlp: false, train_unembed: false }],
  [
    { target_modules: ["up_proj", "lm_head"] },
    {},
    { rank: 8, train_attn: false, train_mlp: true, train_unembed: true },
  ],
  [{ train_mlp: false }, { lora_config: { rank: 4, train_mlp: undefined } }, { rank: 4, train_mlp: false }],
  [{ base_model_name_or_path: null }, { base_model: "b" }, { rank: 8 }],
])("the configuration %j with the params %j", async (fields, params, lora_config) => {
  const { upload, server } = await uploading({ config: JSON.stringify({ ...JSON.parse(PLAIN), ...fields }) });
  await upload(params);
  expect(server.to(START)[0].json).toEqual({ base_model: "b", lora_config, supports_urls_v2: true });
});

test("a configuration that cannot be read is a file error, and a 413 says that the file is too large", async () => {
  const { upload, directory } = await uploading({ steps: [{}, { status: 413 }] });
  mkdirSync(join(directory, "odd", CONFIG), { recursive: true });
  expect((await failure(upload({ directory: join(directory, "odd") }))).code).toBe("file");
  expect((await failure(upload())).message).toMatch(/safetensors.*413.*larger than the server takes/);
});

test("a configuration that Windows saved is sent as plain UTF-8, and stays as it is", async () => {
  const config = Buffer.from(`\ufeff${PLAIN.replace("\n", "\r\n")}`, "utf16le");
  const { upload, store, directory } = await uploading({ config });
  await upload();
  expect([String(store.requests[0].body), readFileSync(join(directory, CONFIG))]).toEqual([PLAIN, config]);
});

test.each([
  [{ config: null }, /There is no .*adapter_config.json/, "file"],
  [{ config: "{" }, /adapter_config.json is not usable/],
  [{ config: '{"r": "8"}' }, /r is not a whole number/],
  [{ config: '{"r": 8}' }, /Pass base_model/],
  [{ config: '{"base_model_name_or_path": "b"}' }, /Add it there as "r"/],
  [{ names: [CONFIG, "other.bin"] }, /has no file "other.bin"/, "file"],
  [{ names: [CONFIG, "../x"] }, /outside the folder/, "invalid_response"],
  [{ names: [CONFIG, ".env"] }, /hidden file/, "invalid_response"],
  [{ names: [] }, /no URLs/, "invalid_response"],
])("%j is refused before a byte is sent", async (given, message, code = "validation") => {
  const { upload, store } = await uploading(given);
  expect(await failure(upload())).toMatchObject({ code, message: expect.stringMatching(message) });
  expect(store.requests).toEqual([]);
});
