// Small templates written for these tests. Each has one of the habits of published ones.

/** ChatML, with `turn` as the body of each message `m`. */
export const chatmlTemplate = (turn, { opening = "", end = "<|im_end|>\\n", preamble = "" } = {}) =>
  `${preamble}{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}${turn}{{ '${end}' }}{% endfor %}` +
  `{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n${opening}' }}{% endif %}`;

/** Its prompt opens a think block, it hides earlier reasoning, and it writes calls as JSON. */
export const THINKING_TEMPLATE = chatmlTemplate(
  `{% if m.role == 'assistant' and loop.last and not add_generation_prompt %}` +
    `{{ '<think>\\n' + m.reasoning_content | default('') + '\\n</think>\\n' }}{% endif %}` +
    `{{ '<tool_response>' + m.content + '</tool_response>' if m.role == 'tool' else m.content }}` +
    `{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}`,
  { opening: "<think>\\n", preamble: "{% if tools %}<|im_start|>{{ tools | tojson }}<|im_end|>{% endif %}" },
);
