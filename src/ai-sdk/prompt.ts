import type { ChatMessage, ChatTool, Renderer } from "../chat/index.js";
import { ModelInput, TinkerError } from "../index.js";
import { invalid } from "../runtime/core/errors.js";
import type { Call, Warning } from "./types.js";

/** A conversation in the format's own tokens, divided where its last reply begins. */
export interface Rendered {
  head: number[];
  reply: number[];
}

/** The tools to declare. Leaving them out is the only way to tell a model that it has none. */
export function toTools({ tools = [], toolChoice }: Call): ChatTool[] {
  if (toolChoice?.type === "none") return [];
  return tools.flatMap((tool): ChatTool[] => {
    if (tool.type !== "function") return [];
    const { $schema: _, ...parameters } = tool.inputSchema;
    return [{ type: "function", function: { name: tool.name, description: tool.description, parameters } }];
  });
}

/** How the format writes a conversation that ends with a reply, if it can. */
export function renderReply(renderer: Renderer, messages: ChatMessage[], tools: ChatTool[]): Rendered | undefined {
  try {
    const [example] = renderer.examples(messages, { tools });
    if (!example) return undefined;
    const tokens = ModelInput.toTokens(example.model_input);
    const start = example.weights.indexOf(1);
    return { head: tokens.slice(0, start), reply: tokens.slice(start) };
  } catch (error) {
    // A format may refuse to write this reply. The callers then do without it, and a forced tool call warns.
    if (error instanceof TinkerError && error.code === "validation") return undefined;
    throw error;
  }
}

/** The prompt. Where a tool must be called, it begins the reply with as much of the call as is already settled. */
export function renderPrompt(
  renderer: Renderer,
  messages: ChatMessage[],
  tools: ChatTool[],
  choice: Call["toolChoice"],
): Rendered & { warning?: Warning } {
  const plain = { head: ModelInput.toTokens(renderer.prompt(messages, { tools })), reply: [] };
  if (choice?.type !== "required" && choice?.type !== "tool") return plain;

  const declared = tools.map((tool) => tool.function.name).sort();
  const names = choice.type === "tool" ? declared.filter((name) => name === choice.toolName) : declared;
  if (names.length === 0) {
    throw invalid(
      `toolChoice asks for ${choice.type === "tool" ? choice.toolName : "a tool"}, but tools has none such.`,
    );
  }
  // What the two most different calls have in common, every allowed call begins with.
  const [one, other] = [
    { name: names[0] as string, arguments: {} },
    { name: names.at(-1) as string, arguments: { a: 1 } },
  ].map((call) => renderReply(renderer, [...messages, { role: "assistant", tool_calls: [{ function: call }] }], tools));
  if (one && other) {
    const shared = one.reply.findIndex((id, i) => id !== other.reply[i]);
    return { head: one.head, reply: one.reply.slice(0, shared) };
  }
  const details = "This chat template gives no way to begin a call for the model, which is left to choose.";
  return { ...plain, warning: { type: "unsupported", feature: "toolChoice", details } };
}
