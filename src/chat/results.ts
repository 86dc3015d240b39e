import type { Message } from "./messages.js";
import type { Call } from "./tools.js";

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
