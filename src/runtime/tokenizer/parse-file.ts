import { fileParser } from "../files/parse.js";

export const parseFile = fileParser({ unreadable: "tokenizer", damaged: "tokenizer" });
