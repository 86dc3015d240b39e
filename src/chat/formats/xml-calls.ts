// Tool calls as Qwen3.5 and Nemotron write them, with a tag for each argument.
import { invalid } from "../../runtime/core/errors.js";
import type { Reader } from "../codec.js";
import { Float, membersOf, parseJson, writeJson } from "../json.js";
import { type Markup, markup } from "../markup.js";
import type { Message } from "../messages.js";
import { str, strip } from "../python.js";
import { type CallSyntax, taggedReader } from "../reading/tagged.js";
import { asSchema, propertiesOf } from "../tools.js";

// These tags are ordinary text to the tokenizer, so there is no way to quote them.
const BETWEEN_ARGUMENTS = /<\/parameter>\s*<parameter=/;
/** Inside a value, this shows that a closing tag was forgotten or that two calls share one block. */
const STRAY_ARGUMENT = "\n<parameter=";
const NAME = /^[^>\n]+$/;
const PYTHON_WORDS = new Map([true, false, null].map((value) => [str(value), value]));

/** The tool preamble around the `declarations`. */
export const declareXml = (declarations: string[]): Markup => markup`# Tools

You have access to the following functions:

<tools>
${declarations.join("\n")}
</tools>

If you choose to call a function ONLY reply in the following format with NO suffix:

<tool_call>
<function=example_function_name>
<parameter=example_parameter_1>
value_1
</parameter>
<parameter=example_parameter_2>
This is the value for the second parameter
that can span
multiple lines
</parameter>
</function>
</tool_call>

<IMPORTANT>
Reminder:
- Function calls MUST follow the specified format: an inner <function=...></function> block must be nested within <tool_call></tool_call> XML tags
- Required parameters MUST be specified
- You may provide optional reasoning for your function call in natural language BEFORE the function call, but NOT after
- If there is no function call available, answer the question like normal with your current knowledge and do not tell the user about function calls
</IMPORTANT>`;

/** Lists and objects as JSON, and anything else as Python prints it. */
export const writeValue = (value: unknown): string =>
  Array.isArray(value) || membersOf(value) ? writeJson(value) : str(value);

/** Each call of a message. */
export const writeXmlCalls = ({ at, calls }: Message): Markup[] =>
  calls.map((call, i) => {
    const field = `${at}.tool_calls[${i}].function`;
    if (!NAME.test(call.name)) throw invalid(`${field}.name cannot hold ">" or a line break in this format.`);
    const parameters = [...call.arguments].map(([key, value]) => {
      const text = `<parameter=${key}>\n${writeValue(value)}\n</parameter>\n`;
      if (NAME.test(key) && !BETWEEN_ARGUMENTS.test(text) && !text.includes(STRAY_ARGUMENT)) return text;
      throw invalid(`${field}.arguments has a name or a value that this format would read as another argument.`);
    });
    return markup`<tool_call>\n<function=${call.name}>\n${parameters}</function>\n</tool_call>`;
  });

/** Reads what `writeXmlCalls` writes, however it is spaced. */
export const XML_CALLS: CallSyntax = {
  markers: ["<tool_call>", "</tool_call>"],
  decode([text = ""], tools) {
    const [, name, inside = ""] = /^<function=([^>\n]+)>(.*)<\/function>$/s.exec(text.trim()) ?? [];
    const parameters = /^<parameter=(.*)<\/parameter>$/s.exec(inside.trim())?.[1]?.split(BETWEEN_ARGUMENTS);
    if (!name || (!parameters && inside.trim())) return undefined;
    const schemas = new Map(propertiesOf(tools.find((tool) => tool.name === name)?.parameters));
    const args = new Map<string, unknown>();
    for (const parameter of parameters ?? []) {
      const [, key, value = ""] = /^([^>\n]+)>\n?(.*?)\n?$/s.exec(parameter) ?? [];
      if (!key || parameter.includes(STRAY_ARGUMENT)) return undefined;
      args.set(key, readValue(value, typesOf(schemas.get(key))));
    }
    return { name, arguments: args };
  },
};

/** Reads a reply to a prompt that ends in an open think block. */
export const readXmlReply: Reader = taggedReader({
  opened: true,
  syntax: XML_CALLS,
  tidy: ({ content, reasoning }) => ({ content: strip(content), reasoning: strip(reasoning) }),
});

/** Text is written without quotes, so only the schema can tell the text `2` from the number. */
function readValue(text: string, types: unknown[]): unknown {
  const value = PYTHON_WORDS.has(text) ? PYTHON_WORDS.get(text) : parseJson(text);
  if (value === undefined || typeof value === "string") return text;
  return !types.includes("string") || typesFitting(value).some((type) => types.includes(type)) ? value : text;
}

function typesFitting(value: unknown): string[] {
  if (value === null) return ["null"];
  if (value instanceof Float) return ["number"];
  if (typeof value === "object") return [Array.isArray(value) ? "array" : "object"];
  return typeof value === "boolean" ? ["boolean"] : ["number", "integer"];
}

function typesOf(schema: unknown): unknown[] {
  const { type, anyOf, oneOf, enum: choices } = asSchema(schema);
  const branches = [anyOf, oneOf].flat().filter(Boolean);
  const chosen = [choices ?? []].flat().map((choice) => (choice === null ? "null" : typeof choice));
  return [type, chosen, branches.flatMap(typesOf)].flat();
}
