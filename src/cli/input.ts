import { addAbortSignal } from "node:stream";
import { decodeText } from "../runtime/core/text.js";
import { Failure } from "./errors.js";
import type { Io } from "./io.js";

const LARGEST_INPUT = 16 * 2 ** 20;

/** All of stdin as text, without what editors and `echo` add: a byte order mark, CRs and the last line break. */
export async function readInput({ stdin, signal }: Io): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of addAbortSignal(signal, stdin)) {
    size += chunk.length;
    if (size > LARGEST_INPUT) throw new Failure(`Standard input has more than ${LARGEST_INPUT} bytes.`);
    chunks.push(chunk);
  }
  const text = decodeText(Buffer.concat(chunks));
  if (text !== undefined) return text.replace(/\n$/, "");
  throw new Failure("Standard input is not text in UTF-8, or in UTF-16 with a byte order mark. Save it as UTF-8.");
}

/** Asks on the terminal. Anything but yes means no. */
export async function confirm({ stdin, stderr, signal }: Io, question: string): Promise<boolean> {
  const { createInterface } = await import("node:readline");
  stderr.write(`${question} [y/N] `);
  const lines = createInterface({ input: stdin, signal });
  const { value, done } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (done) stderr.write("\n");
  signal.throwIfAborted();
  return !done && /^y(es)?$/i.test(value.trim());
}
