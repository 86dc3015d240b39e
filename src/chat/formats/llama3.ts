import { type Markup, markup } from "../markup.js";
import type { Message } from "../messages.js";
import { taggedReader } from "../reading/tagged.js";
import { type Format, plainContent, refuseTools } from "./format.js";

const header = (role: string): Markup => markup`<|start_header_id|>${role}<|end_header_id|>\n\n`;
const body = (message: Message): Markup => markup`${plainContent(message, "llama3")}<|eot_id|>`;

/** Llama 3, without the date lines and the tools of its longer template. */
export const llama3: Format = {
  markers: ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
  stop: { markers: ["<|eot_id|>"] },
  rewritesHistory: false,
  history({ messages, tools }) {
    if (tools.length > 0) refuseTools("tools", "llama3");
    const turns = messages.map((message) => ({ header: header(message.role), body: body(message), message }));
    return [{ header: markup`<|begin_of_text|>`, body: "" }, ...turns];
  },
  opening: () => header("assistant"),
  reply: body,
  read: taggedReader({}),
};
