import { fileParser } from "../core/text.js";

export const parseFile = fileParser({ unreadable: "tokenizer", damaged: "tokenizer" });
