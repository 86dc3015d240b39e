import { invalid } from "../../runtime/core/errors.js";
import type { Message } from "../messages.js";
import { taggedReader } from "../reading/tagged.js";
import { type Format, plainContent, refuseTools, type Settings } from "./format.js";

const header = ({ role }: Message): string => `${role.charAt(0).toUpperCase()}${role.slice(1)}:`;

function body(message: Message): string {
  const content = plainContent(message, "role_colon");
  // Turns are marked by plain text here, so there is no other spelling for a typed marker to take.
  const label = /\n\n(System|User|Assistant):/.exec(content)?.[1];
  if (!label) return ` ${content}\n\n`;
  throw invalid(
    `${message.at}.content has a blank line and then "${label}:", which the role_colon format would read as a new ` +
      "turn. Reword or indent that line.",
  );
}

/** `User:` and `Assistant:` paragraphs, for base models. A reply ends by starting the user's turn. */
export const roleColon = ({ bos }: Settings): Format => ({
  markers: [],
  stop: { text: "\n\nUser:" },
  rewritesHistory: false,
  history({ messages, tools }) {
    if (tools.length > 0) refuseTools("tools", "role_colon");
    const turns = messages.map((message) => ({ header: header(message), body: body(message), message }));
    return [{ header: { trusted: bos ?? "" }, body: "" }, ...turns];
  },
  opening: () => "Assistant:",
  reply: (message) => `${body(message)}User:`,
  read: taggedReader({ tidy: ({ content }) => ({ content: content.replace(/^ /, "") }) }),
});
