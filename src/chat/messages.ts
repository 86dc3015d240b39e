import { invalid } from "../runtime/core/errors.js";
import { strip } from "./python.js";
import { type Call, checkCalls, checkList, optionalText, refuseOtherFields, type Tool } from "./tools.js";

/** A checked message, in the one shape that formats deal with. Missing text is `""`. */
export interface Message {
  /** How errors name it, as in `messages[2]`. */
  at: string;
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  reasoning: string;
  calls: Call[];
  /** For a tool result, what is known of the call that it answers. */
  answers?: Partial<Call> | undefined;
  trainable: boolean;
}

/** A checked conversation. */
export interface Chat {
  messages: Message[];
  tools: Tool[];
}

const FIELDS = {
  system: ["role", "content"],
  user: ["role", "content"],
  assistant: ["role", "content", "reasoning_content", "tool_calls", "weight"],
  tool: ["role", "content", "tool_call_id", "name"],
};

/** Checks messages. Where the format `thinks`, a `<think>` block that opens an assistant's content is its reasoning. */
export function checkMessages(messages: unknown, thinks: boolean): Message[] {
  const checked = checkList(messages, "messages", (given, at): Message => {
    const role = checkRole(given, at);
    const content = checkContent(given.content, `${at}.content`);
    const reasoning = optionalText(given.reasoning_content, `${at}.reasoning_content`);
    const calls = checkCalls(given.tool_calls, `${at}.tool_calls`);
    const weight = given.weight ?? 1;
    if (weight !== 0 && weight !== 1) throw invalid(`${at}.weight must be 0 or 1.`);
    const message: Message = { at, role, content, reasoning, calls, trainable: role === "assistant" && weight === 1 };

    if (role === "tool") {
      const id = optionalText(given.tool_call_id, `${at}.tool_call_id`);
      return { ...message, answers: { id, name: optionalText(given.name, `${at}.name`) } };
    }
    if (role !== "assistant") return message;
    const inline = thinks && !reasoning ? /^\s*<think>(.*?)<\/think>\n*(.*)$/s.exec(content) : null;
    return inline ? { ...message, reasoning: strip(inline[1] ?? "", "\n"), content: inline[2] ?? "" } : message;
  });
  if (checked.length === 0) throw invalid("messages must be a list of one or more messages.");
  return linkResults(checked);
}

function checkRole(given: Record<string, unknown>, at: string): Message["role"] {
  const role = (given.role === "developer" ? "system" : given.role) as Message["role"];
  if (typeof role !== "string" || !Object.hasOwn(FIELDS, role)) {
    throw invalid(`${at}.role must be system, developer, user, assistant or tool.`);
  }
  refuseOtherFields(given, FIELDS[role], at, `${role} messages`);
  return role;
}

function checkContent(content: unknown, name: string): string {
  if (typeof content === "string") return content;
  if (!Array.isArray(content ?? [])) throw invalid(`${name} must be text, null or a list of text parts.`);
  const parts = checkList(content, name, ({ type, text }, at) => {
    if (type === "text" && typeof text === "string") return text;
    throw invalid(`${at} must be { type: "text", text }. Chat formats take no images, audio or files.`);
  });
  return parts.join("");
}

/**
 * Points each tool result at the call that it answers, and gives every call an id. Most formats print no ids and
 * leave the model to pair results with calls by position, so a run of results is put in the order of its calls.
 */
export function linkResults(messages: Message[]): Message[] {
  const linked: Message[] = [];
  let calls: Call[] = [];
  let unanswered: Call[] = [];
  let run: Message[] = [];
  for (const [i, message] of messages.entries()) {
    if (message.role === "assistant") [calls, unanswered] = [message.calls, [...message.calls]];
    if (!message.answers) linked.push(message);
    else run.push({ ...message, answers: take(unanswered, message.answers) });
    if (messages[i + 1]?.answers) continue;

    const position = ({ answers }: Message): number => calls.indexOf(answers as Call);
    if (run.every((result) => position(result) >= 0)) run.sort((a, b) => position(a) - position(b));
    linked.push(...run);
    run = [];
  }
  // Mistral's templates insist on ids of nine characters.
  for (const [i, call] of linked.flatMap(({ calls }) => calls).entries())
    call.id ??= `call${String(i).padStart(5, "0")}`;
  return linked;
}

function take(unanswered: Call[], claim: Partial<Call>): Partial<Call> {
  const { id, name } = claim;
  const call =
    unanswered.find((call) => call.id === id) ??
    unanswered.find((call) => !(id && call.id) && (!name || call.name === name));
  if (call) unanswered.splice(unanswered.indexOf(call), 1);
  return call ?? claim;
}
