import { createRenderer } from "tinkex/chat";
import { expect, test } from "vitest";
import { refusal, standIn, tool } from "./support.js";

function parse(format, text, options) {
  const tokenizer = standIn(format);
  const { message, status, unparsed } = createRenderer(format, tokenizer).parse(tokenizer.encode(text), options);
  const calls = message.tool_calls?.map((call) => `${call.function.name} ${call.function.arguments}`) ?? [];
  return { status, content: message.content, reasoning: message.reasoning_content ?? "", calls, unparsed };
}

const NOTHING = { content: "", reasoning: "", calls: [], unparsed: [] };
const CALL = '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>';
const DEEPSEEK_CALL = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>";
const DEEPSEEK_END = "<｜end▁of▁sentence｜>";

test("a reply is an OpenAI message with its arguments as JSON text", () => {
  const tokenizer = standIn("qwen3");
  const tokens = tokenizer.encode(`<think>\nHm.\n</think>\n\nOne moment.\n${CALL}\n${CALL}<|im_end|>`);
  const call = (id) => ({ id, type: "function", function: { name: "f", arguments: '{"a": 1}' } });
  expect(createRenderer("qwen3", tokenizer).parse(Int32Array.from(tokens))).toEqual({
    message: {
      role: "assistant",
      content: "One moment.",
      reasoning_content: "Hm.",
      tool_calls: [call("call_0"), call("call_1")],
    },
    status: "complete",
    unparsed: [],
  });
});

test.each([
  ["qwen3", "Hi<|im_end|>\n<|im_start|>user\nMore", { content: "Hi" }],
  ["qwen3", "Hi<|endoftext|>", { content: "Hi" }],
  ["qwen3", `<think>\nMaybe ${CALL}\n</think>\n\nNo.<|im_end|>`, { reasoning: `Maybe ${CALL}`, content: "No." }],
  ["qwen3_instruct", "Write <think> or </think>.<|im_end|>", { content: "Write <think> or </think>." }],
  ["qwen3_5", "At once.<|im_end|>", { content: "At once." }],
  [
    "qwen3_5",
    "</think><tool_call><function=f> <parameter=a>b</parameter> </function></tool_call><|im_end|>",
    { calls: ['f {"a": "b"}'] },
  ],
  ["deepseekv3_thinking", `<think>Hm.</think>Yes.${DEEPSEEK_END}`, { reasoning: "Hm.", content: "Yes." }],
  [
    "gpt_oss_no_sysprompt",
    '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"a":1.0}<|call|>',
    { calls: ['f {"a": 1.0}'] },
  ],
  ["role_colon", " Hi\n\nUser: and then", { content: "Hi" }],
  ["role_colon", " Hi<|eot_id|>", { content: "Hi" }],
])("%s: %j is complete", (format, text, expected) => {
  expect(parse(format, text)).toEqual({ ...NOTHING, ...expected, status: "complete" });
});

test.each([
  ["qwen3", "", {}],
  ["qwen3", "<think>\nLet me", { reasoning: "Let me" }],
  ["qwen3", `${CALL}\n<tool_call>\n{"na`, { calls: ['f {"a": 1}'], unparsed: ['<tool_call>\n{"na'] }],
  ["qwen3_5", "Let me", { reasoning: "Let me" }],
  ["nemotron3", "Hm.\n</think>\nIt is", { reasoning: "Hm.", content: "It is" }],
  ["gpt_oss_no_sysprompt", "<|channel|>analysis<|message|>Hm.<|end|>", { reasoning: "Hm." }],
  [
    "gpt_oss_no_sysprompt",
    " to=functions.f<|channel|>commentary<|message|>{}",
    { unparsed: [" to=functions.f<|channel|>commentary<|message|>{}"] },
  ],
  ["llama3", "It is", { content: "It is" }],
])("%s: %j is truncated, and keeps what there is", (format, text, expected) => {
  expect(parse(format, text)).toEqual({ ...NOTHING, ...expected, status: "truncated" });
});

test.each([
  ["qwen3", '<tool_call>{"name": "f", "arguments": {</tool_call>', "<|im_end|>"],
  ["qwen3", '<tool_call>{"arguments": {}}</tool_call>', "<|im_end|>"],
  ["qwen3", '<tool_call>{"name": "f", "arguments": [1]}</tool_call>', "<|im_end|>"],
  ["qwen3", '<tool_call>{"name": "f", "arguments": {}}', "<|im_end|>"],
  [
    "qwen3",
    `<tool_call>{"name": "f", "arguments": {"a": ${"[".repeat(999)}${"]".repeat(999)}}}</tool_call>`,
    "<|im_end|>",
  ],
  ["qwen3", "</tool_call>", "<|im_end|>"],
  ["qwen3", "<think>", "<|im_end|>"],
  ["qwen3_5", "<tool_call><function=f><parameter=a>b</function></tool_call>", "<|im_end|>"],
  ["qwen3_5", "<tool_call><function=f><parameter=>b</parameter></function></tool_call>", "<|im_end|>"],
  ["nemotron3", CALL, "<|im_end|>"],
  ["deepseekv3", "<｜tool▁call▁begin｜>f<｜tool▁sep｜>{<｜tool▁call▁end｜>", DEEPSEEK_END],
  ["gpt_oss_no_sysprompt", " to=functions.f<|channel|>commentary<|message|>{", "<|call|>"],
  ["gpt_oss_no_sysprompt", " to=python<|channel|>analysis<|message|>{}", "<|call|>"],
  ["gpt_oss_no_sysprompt", "<|channel|>commentary<|message|>{}", "<|call|>"],
  ["gpt_oss_no_sysprompt", "No header", "<|return|>"],
  ["llama3", "<|start_header_id|>", "<|eot_id|>"],
])("%s: broken markup %# is malformed, and handed back", (format, markup, end) => {
  expect(parse(format, markup + end)).toEqual({ ...NOTHING, status: "malformed", unparsed: [markup] });
});

test("good calls survive broken markup beside them", () => {
  expect(parse("qwen3", `<tool_call>?${CALL}<|im_end|>`)).toMatchObject({ status: "malformed", calls: ['f {"a": 1}'] });
  expect(parse("deepseekv3", DEEPSEEK_CALL + DEEPSEEK_END)).toMatchObject({ status: "malformed", calls: ["f {}"] });
});

test("a tool result that gpt-oss makes up is not taken for its answer", () => {
  const invented = "<|start|>functions.f to=assistant<|channel|>commentary<|message|>42";
  const text = ` to=functions.f<|channel|>commentary<|message|>{}<|call|>${invented}<|return|>`;
  expect(parse("gpt_oss_no_sysprompt", text)).toMatchObject({ content: "", calls: ["f {}"], unparsed: [invented] });
});

test.each([
  ["123", undefined, "123"],
  ["True", undefined, "true"],
  ["007", undefined, '"007"'],
  ['"quoted"', undefined, '"\\"quoted\\""'],
  ["123", { type: "string" }, '"123"'],
  ["123", { enum: ["123"] }, '"123"'],
  ["123", { type: ["string", "integer"] }, "123"],
  ["1.5", { type: ["string", "integer"] }, '"1.5"'],
  ["[1]", { anyOf: [{ type: "string" }, { type: "null" }] }, '"[1]"'],
  ["None", { anyOf: [{ type: "string" }, { type: "null" }] }, "null"],
  ["12345678901234567890", { type: "integer" }, "12345678901234567890"],
])("the bare argument %s with the schema %j is %s", (written, schema, json) => {
  const text = `</think><tool_call>\n<function=f>\n<parameter=a>\n${written}\n</parameter>\n</function>\n</tool_call>`;
  expect(parse("qwen3_5", text, { tools: [tool("f", { a: schema })] }).calls).toEqual([`f {"a": ${json}}`]);
});

test.each([["text"], [{ tokens: [1] }], [[1.5]]])("%j is not a list of tokens", (tokens) => {
  expect(() => createRenderer("qwen3", standIn("qwen3")).parse(tokens)).toThrow(refusal("list of token ids"));
});
