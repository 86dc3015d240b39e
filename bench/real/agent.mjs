// An ordinary program on the openai client. It reads a question and its intent, and prints whether the model named that.
import { json } from "node:stream/consumers";
import OpenAI from "openai";

const { text, intent } = await json(process.stdin);
const { choices } = await new OpenAI().chat.completions.create({
  model: "gpt-5",
  messages: [{ role: "user", content: text }],
  max_completion_tokens: 8,
});
console.log(Number(choices[0].message.content?.trim() === intent));
