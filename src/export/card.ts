// The model card, the command that serves an export, and how the server's prompts will differ from those of training.
import { join } from "node:path";
import { type ChatFormat, formatForModel } from "../chat/index.js";
import type { RecordedSettings } from "../chat/settings.js";
import { shellCommand } from "../runtime/core/text.js";
import type { Adapter } from "./adapter.js";
import { GGUF_FILE } from "./gguf.js";
import type { ExportTarget, ExportWarning } from "./types.js";

/** What the card describes. */
export interface Export {
  to: ExportTarget;
  adapter: Adapter;
  /** The highest rank of any module. */
  maxRank: number;
  /** The `tinker://` path, unless the source was a folder. */
  path: string | undefined;
  chat: RecordedSettings | undefined;
  warnings: ExportWarning[];
}

/** The values that vLLM's --max-lora-rank accepts. */
const VLLM_RANKS = [8, 16, 32, 64, 128, 256, 320, 512];

/** Formats that write other tokens than the model's template, even in a plain conversation. */
const DIFFERENCES: Partial<Record<ChatFormat, string>> = {
  role_colon: 'writes plain "User:" and "Assistant:" lines',
  llama3: "has no date lines in the system message",
  gpt_oss_no_sysprompt: "has no default system message",
};

/** Formats that are a setting of another format. */
const VARIANTS: Partial<Record<ChatFormat, RecordedSettings>> = {
  qwen3_disable_thinking: { format: "qwen3", thinking: false },
  gpt_oss_medium_reasoning: { format: "gpt_oss_no_sysprompt", effort: "medium" },
};

/** The template variables that reproduce the training settings, as JSON. */
function templateVariables(chat: RecordedSettings | undefined): string | undefined {
  const variant = chat && VARIANTS[chat.format];
  const json = JSON.stringify({
    enable_thinking: chat?.thinking ?? variant?.thinking,
    reasoning_effort: chat?.effort ?? variant?.effort,
    ...chat?.variables,
  });
  return json === "{}" ? undefined : json;
}

export function chatWarnings(model: string, chat: RecordedSettings | undefined): ExportWarning[] {
  const usual = formatForModel(model);
  const format = chat?.format ?? usual;
  const familyOf = (format: ChatFormat): ChatFormat => VARIANTS[format]?.format ?? format;
  const isForeign = ![format, usual].includes("template") && familyOf(format) !== familyOf(usual);
  // An effort level is written in gpt-oss's system message, so setting one adds that message.
  const own = format === "gpt_oss_no_sysprompt" && chat?.effort !== undefined ? undefined : DIFFERENCES[format];
  const isCustom = chat?.template !== undefined || chat?.digests !== undefined;
  const difference = isCustom ? "was customized" : (own ?? (isForeign ? "is not this model's own" : undefined));
  const subject = chat
    ? `The adapter was trained in the chat format ${format}`
    : `The adapter's chat format was not recorded. The default for this model is ${format}`;
  const remedy =
    "To get the prompts of training, render them with tinkex/chat and send the tokens, or serve with tinkex gateway.";
  const variables = templateVariables(chat);
  const messages = [
    difference && `${subject}, which ${difference}. A server applies the model's own chat template instead. ${remedy}`,
    chat?.history &&
      chat.history !== "template" &&
      `The adapter was trained with history "${chat.history}", but a server writes earlier replies as the model's template does. ${remedy}`,
    variables &&
      `The adapter was trained with the chat template variables ${variables}. Serve it with the same ones, as the model card shows.`,
  ];
  return messages.flatMap((message) => (message ? [{ code: "chat_format", message }] : []));
}

/** A shell command, or for PEFT a Python program, that uses the export in `directory`. */
export function usageOf({ to, adapter: { model }, maxRank, chat }: Export, directory: string): string {
  const variables = templateVariables(chat);
  if (to === "gguf") {
    const flags = variables ? ["--chat-template-kwargs", variables] : [];
    return shellCommand(
      "llama-server",
      "--model",
      "BASE_MODEL.gguf",
      "--lora",
      join(directory, GGUF_FILE),
      "--jinja",
      ...flags,
    );
  }
  if (to === "vllm") {
    const rank = `${VLLM_RANKS.find((rank) => rank >= maxRank) ?? maxRank}`;
    const flags = variables ? ["--default-chat-template-kwargs", variables] : [];
    return shellCommand(
      "vllm",
      "serve",
      model.name,
      "--enable-lora",
      "--max-lora-rank",
      rank,
      "--lora-modules",
      `adapter=${directory}`,
      ...flags,
    );
  }
  // Qwen3.5's text-only class has other module names, so PEFT would not find the adapter's layers in it.
  const loader = model.family === "qwen3_5" ? "AutoModelForImageTextToText" : "AutoModelForCausalLM";
  const [base, options] = [JSON.stringify(model.name), variables ? `, **json.loads(${JSON.stringify(variables)})` : ""];
  return [
    ...(variables ? ["import json"] : []),
    "from peft import PeftModel",
    `from transformers import ${loader}, AutoTokenizer`,
    "",
    `model = PeftModel.from_pretrained(${loader}.from_pretrained(${base}), ${JSON.stringify(directory)})`,
    `tokenizer = AutoTokenizer.from_pretrained(${base})`,
    'messages = [{"role": "user", "content": "Hello"}]',
    `inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"${options})`,
    "print(tokenizer.decode(model.generate(**inputs, max_new_tokens=200)[0]))",
  ].join("\n");
}

/** Names and settings come from files and servers, so they appear only as JSON or inside code blocks. */
export function modelCard(described: Export): string {
  const { to, adapter, path, chat, warnings } = described;
  const block = (language: string, text: string): string => {
    const fence = "`".repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map((run) => run.length)) + 1);
    return `${fence}${language}\n${text}\n${fence}`;
  };
  const json = (value: unknown): string => block("json", JSON.stringify(value, null, 2));
  const base_model = adapter.model.name;
  const frontMatter = [
    // The Hub refuses a card whose base_model is a local path.
    ...(/^\w[\w.-]*\/[\w.-]+$/.test(base_model) ? [`base_model: ${JSON.stringify(base_model)}`] : []),
    `library_name: ${to === "gguf" ? "gguf" : "peft"}`,
    "pipeline_tag: text-generation",
    "tags: [tinker, lora]",
  ];
  const sections = [
    `---\n${frontMatter.join("\n")}\n---`,
    `# LoRA adapter for ${{ peft: "PEFT", vllm: "vLLM", gguf: "llama.cpp" }[to]}`,
    json({
      base_model,
      checkpoint: path,
      rank: adapter.rank,
      alpha: adapter.alpha,
      adapts_output_head: !!adapter.head,
    }),
    "## Chat settings",
    chat
      ? json(chat)
      : "Not recorded. Exporting from a `tinker://` path includes the settings that the training run stored.",
    "## Usage",
    `Run this in the adapter's folder.${to === "gguf" ? " `BASE_MODEL.gguf` is the base model, converted to GGUF." : ""}`,
    block(to === "peft" ? "python" : "sh", usageOf(described, ".")),
    ...(warnings.length > 0 ? ["## Warnings", block("text", warnings.map(({ message }) => message).join("\n\n"))] : []),
  ];
  return `${sections.join("\n\n")}\n`;
}
