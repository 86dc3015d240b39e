import { loadTokenizer } from "tinkex";
import { createRenderer } from "tinkex/chat";
import { expect, test } from "vitest";
import { batch } from "../support/clients.js";
import { always, jsonOf, local, scripted } from "./servers.js";
import { tinkex } from "./support.js";

const tokenizer = await loadTokenizer("tinkex/tiny");
const BASE = ["sample", "-m", "tinkex/tiny"];

/** A server whose model says these things, and what it was last asked. */
async function saying(...texts) {
  const sequences = texts.map((text) => ({
    tokens: tokenizer.encode(text),
    stop_reason: text.endsWith(">") ? "stop" : "length",
  }));
  const server = await scripted({ retrieve_future: always({ sequences }), asample: always({ request_id: "r" }) });
  return () => server.to("asample").at(-1).json;
}

test("a base model and each kind of checkpoint give what the library gives", async () => {
  const { service, training } = await local();
  await Promise.all([training.forwardBackward(batch()), training.optimStep({ learning_rate: 0.1 })]);
  const saves = ["saveWeightsForSampler", "saveState", "saveWeightsExternal"].map((save) =>
    training[save]({ name: "a" }),
  );
  const paths = (await Promise.all(saves)).map(({ path }) => path);
  const expected = async (weights) => {
    const sampler = await service.createSamplingClient(weights);
    return (await sampler.sample({ prompt: "Hi", sampling_params: { max_tokens: 4, seed: 1 } })).sequences[0].logprobs;
  };
  const [base, trained] = [await expected({ base_model: "tinkex/tiny" }), await expected({ model_path: paths[0] })];
  const got = [];
  for (const model of ["tinkex/tiny", ...paths])
    got.push((await jsonOf("sample", "Hi", "-m", model, "--max-tokens", "4", "--seed", "1")).sequences[0].logprobs);
  expect(got).toEqual([base, trained, trained, trained]);
  expect(base).not.toEqual(trained);
});

test("its options reach the server, and what the model says cannot act on the terminal", async () => {
  const asked = await saying("a\x1b[2J\nb", "c>");
  const options = "-n 2 --temperature 0 --top-p .5 --top-k 3 --stop . --stop !".split(" ");
  expect(await tinkex([...BASE, "Hi", ...options])).toEqual({
    status: 0,
    stdout: "--- 1 of 2 ---\na\\u001b[2J\nb\n--- 2 of 2 ---\nc>\n",
    stderr: "The text was cut off. Raise --max-tokens for more.\n",
  });
  expect(asked()).toMatchObject({
    num_samples: 2,
    sampling_params: { max_tokens: 256, temperature: 0, top_p: 0.5, top_k: 3, stop: [".", "!"] },
  });
});

test("a prompt on stdin is the same however it was saved, or is refused", async () => {
  const asked = await saying("a");
  for (const input of ["é\nb", "\ufeffé\r\nb\r\n", Buffer.from("\ufeffé\nb\n", "utf16le")]) {
    expect((await tinkex(BASE, { input })).status).toBe(0);
    expect(asked().prompt.chunks[0].tokens).toEqual(tokenizer.encode("é\nb"));
  }
  expect((await tinkex(BASE, { input: Buffer.from("é\nb", "latin1") })).stderr).toMatch(/Save it as UTF-8/);
  expect((await tinkex(BASE, { input: Buffer.alloc(2 ** 24 + 1, "a") })).stderr).toMatch(/more than 16777216 bytes/);
});

test("chat renders the model's format, or the one named, and prints the reply alone", async () => {
  const asked = await saying("<think>\nHm.\n</think>\n\nOslo.<|im_end|>");
  const renderer = createRenderer("qwen3_instruct", tokenizer);
  const messages = [
    { role: "system", content: "Be brief." },
    { role: "user", content: "Norway?" },
  ];
  await tinkex([...BASE, "Norway?", "--system", "Be brief."]);
  expect(asked()).toMatchObject({ prompt: renderer.prompt(messages), sampling_params: { stop: renderer.stop } });
  await tinkex([...BASE, "Norway?", "--chat"]);
  expect(asked().prompt).toEqual(renderer.prompt(messages.slice(1)));
  expect(await tinkex([...BASE, "Norway?", "--chat-format", "qwen3"])).toEqual({
    status: 0,
    stdout: "Oslo.\n",
    stderr: "Reasoning: Hm.\n\n",
  });
  expect(await tinkex([...BASE, "a", "--chat-format", "qwen9"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("qwen3"),
  });
});

test("--no-thinking and --effort reach the format, and a level that it lacks is wrong usage", async () => {
  const asked = await saying("Oslo.<|im_end|>");
  await tinkex([...BASE, "Q", "--chat-format", "qwen3", "--no-thinking"]);
  const renderer = createRenderer("qwen3", tokenizer, { thinking: false });
  expect(asked().prompt).toEqual(renderer.prompt([{ role: "user", content: "Q" }]));
  for (const [flags, text] of [
    [["--effort", "0.5"], "does not accept effort: 0.5"],
    [["--no-thinking", "--stop", "."], "cannot be used with"],
  ]) {
    expect(await tinkex([...BASE, "Q", ...flags])).toMatchObject({ status: 2, stderr: expect.stringContaining(text) });
  }
  await tinkex([...BASE, "Q", "--no-thinking"]);
  expect(tokenizer.decode(asked().prompt.chunks[0].tokens)).toContain("<|im_start|>user");
});
