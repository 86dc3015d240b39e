import { createRenderer } from "tinkex/chat";
import { expect, test } from "vitest";
import { byteTokenizer, refusal, standIn, tool } from "./support.js";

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
const INKLING_END = "<|content_model_end_sampling|>";
const kimiCall = (args) =>
  `<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>${args}<|tool_call_end|><|tool_calls_section_end|>`;
/** Kimi K3.1's tags, from `[name]` and `[/name]`. */
const k3 = (text) => text.replace(/\[(\/?)(.*?)\]/g, (_, slash, tag) => `<|${slash ? "close" : "open"}|>${tag}<|sep|>`);
const K3_EMPTY = "[/think][response][/response]";
const K3_END = "[/message]<|end_of_msg|>";
/** DeepSeek V4.1's block of calls, with one call that has these parameters. */
const dsml = (...parameters) =>
  `<｜DSML｜ calls>\n<｜DSML｜ invoke name="f">\n${parameters.map((value) => `<｜DSML｜ parameter name="a" string="false">${value}</｜DSML｜ parameter>`).join("\n")}\n</｜DSML｜ invoke>\n</｜DSML｜ calls>`;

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
  ["deepseekv3_thinking", `After a result.${DEEPSEEK_END}`, { content: "After a result." }],
  ["qwen3_instruct", '<tool_call>\n{"name": "f"}\n</tool_call><|im_end|>', { calls: ["f {}"] }],
  ["qwen3", '<tool_call>{"name": "f", "arguments": null}</tool_call><|im_end|>', { calls: ["f {}"] }],
  ["deepseekv3", `${DEEPSEEK_CALL.replace("{}", "")}<｜tool▁calls▁end｜>${DEEPSEEK_END}`, { calls: ["f {}"] }],
  ["gpt_oss_no_sysprompt", " to=functions.f<|channel|>commentary<|message|><|call|>", { calls: ["f {}"] }],
  ["kimi_k26", `</think>${kimiCall(" ")}<|im_end|>`, { calls: ["f {}"] }],
  ["kimi_k26", `</think>${kimiCall('{"a":1}')}<|im_end|>`, { calls: ['f {"a":1}'] }],
  [
    "kimi_k31",
    k3(`${K3_EMPTY}[tools][call tool="f"][json type="object"]{"a":1}[/json][/call][/tools]${K3_END}`),
    { calls: ['f {"a":1}'] },
  ],
  ["nemotron3", "\n<tool_call><function=f></function></tool_call><|im_end|>", { calls: ["f {}"] }],
  ["inkling", `<|content_text|>Hi<|end_message|>${INKLING_END}`, { content: "Hi" }],
  ["qwen3_5", "</think>Write <function=f> to call f.<|im_end|>", { content: "Write <function=f> to call f." }],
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
  ["qwen3", '<tool_call>{"name": "f", "parameters": {"a": 1}}</tool_call>', "<|im_end|>"],
  ["qwen3_5", "<function=f>\n<parameter=a>\nb\n</parameter>\n</function>", "<|im_end|>"],
  ["nemotron3_5", "<function=f>\n<parameter=a>\nb", "<|im_end|>"],
  ["glm5_3", "<tool_call>f<arg_key>a</arg_key>", "<|observation|>"],
  ["glm5_3", CALL, "<|observation|>"],
  ["deepseek_v4_1", dsml("1", "2"), DEEPSEEK_END],
  ["deepseek_v4_1", dsml("one"), DEEPSEEK_END],
  ["deepseek_v4_1", `${dsml("1")} Done.`, DEEPSEEK_END],
  ["deepseek_v4_1", "｜DSML｜", DEEPSEEK_END],
  ["inkling", "<|message_model|><|content_text|>Hi", INKLING_END],
  ["inkling", "<|message_model|><|content_text|>a<|content_thinking|>b<|end_message|>", INKLING_END],
  ["inkling", '<|message_model|>f<|content_invoke_tool_json|>{"name":"f","args":1}<|end_message|>', INKLING_END],
  ["inkling", "<|message_model|>f<|content_invoke_tool_text|>a<|end_message|>", INKLING_END],
  ["inkling", "<|message_user|><|content_text|>Hi<|end_message|>", INKLING_END],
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
  const opened = ["qwen3_5", "nemotron3", "nemotron3_5", "glm5_3", "deepseek_v4_1"].includes(format);
  expect(parse(format, (opened ? "</think>" : "") + markup + end)).toEqual({
    ...NOTHING,
    status: "malformed",
    unparsed: [markup],
  });
});

test.each([
  ["qwen3_5", "<|im_end|>"],
  ["qwen3_8", "<|im_end|>"],
  ["nemotron3", "<|im_end|>"],
  ["kimi_k26", "<|im_end|>"],
  ["glm5_3", "<|user|>"],
  ["deepseek_v4_1", DEEPSEEK_END],
  ["kimi_k31", "<|end_of_msg|>"],
])("%s: reasoning that is never closed is malformed, and is not the answer", (format, end) => {
  expect(parse(format, `Two or three${end}`)).toMatchObject({
    status: "malformed",
    reasoning: "Two or three",
    content: "",
  });
});

test.each([
  '[call tool="f"][argument key="a" type="number"]one[/argument][/call]',
  '[call tool="f"][argument type="number"]1[/argument][/call]',
  "[call][/call]",
])("kimi_k31: the call %s is malformed, and the good one beside it is kept", (broken) => {
  const text = k3(`${K3_EMPTY}[tools]${broken}[call tool="a&amp;b"][/call][/tools]${K3_END}`);
  expect(parse("kimi_k31", text)).toEqual({
    ...NOTHING,
    status: "malformed",
    calls: ["a&b {}"],
    unparsed: [k3(broken)],
  });
});

test.each(["<|end_of_text|>", "</s>", "[EOS]", DEEPSEEK_END])("%s ends a reply, whatever the eos_token is", (end) => {
  const tokenizer = byteTokenizer({ special: `<|eot_id|> ${end}` });
  expect(createRenderer("role_colon", tokenizer).parse(tokenizer.encode(` Three boats.${end}`))).toEqual({
    message: { role: "assistant", content: "Three boats." },
    status: "complete",
    unparsed: [],
  });
});

test.each([
  [{ properties: { a: { $ref: "#/$defs/Code" } }, $defs: { Code: { type: "string" } } }, '"4071"'],
  [{ properties: { a: { $ref: "#/definitions/N" } }, definitions: { N: { type: "integer" } } }, "4071"],
  [{ properties: { a: { allOf: [{ $ref: "#/properties/b" }] }, b: { type: "string" } } }, '"4071"'],
  [{ properties: { a: { const: "4071" } } }, '"4071"'],
  [{ $ref: "#/$defs/All", $defs: { All: { properties: { a: { type: "string" } } } } }, '"4071"'],
  [{ additionalProperties: { type: "string" } }, '"4071"'],
  [{ properties: { a: { anyOf: [{ $ref: "#/properties/a" }, { $ref: "#/missing/x" }] } } }, "4071"],
])("with the parameters %j, a bare 4071 is %s", (parameters, json) => {
  const tools = [{ type: "function", function: { name: "f", parameters } }];
  const xml = "</think><tool_call><function=f><parameter=a>4071</parameter></function></tool_call>";
  const glm = "</think><tool_call>f<arg_key>a</arg_key><arg_value>4071</arg_value></tool_call>";
  expect(parse("qwen3_5", xml, { tools }).calls).toEqual([`f {"a": ${json}}`]);
  expect(parse("glm5_3", glm, { tools }).calls).toEqual([`f {"a": ${json}}`]);
});

test("good calls survive broken markup beside them", () => {
  const unclosed = parse("qwen3_6", "Hm.<tool_call><function=f></function></tool_call><|im_end|>");
  expect(unclosed).toEqual({
    ...NOTHING,
    status: "malformed",
    reasoning: "Hm.",
    calls: ["f {}"],
    unparsed: ["<think>"],
  });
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
