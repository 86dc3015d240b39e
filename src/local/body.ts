import type { IncomingMessage } from "node:http";
import zlib from "node:zlib";
import { messageOf } from "../runtime/core/errors.js";
import { Refusal } from "./refusal.js";

type Decompress = (bytes: Uint8Array, options: { maxOutputLength: number }) => Uint8Array;

const tooLarge = (maxBytes: number): Refusal =>
  new Refusal(413, `The local server takes bodies of up to ${maxBytes} bytes.`);

export async function readBody(request: IncomingMessage, maxBytes: number): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  let size = 0;
  const assertFits = (bytes: number): void => {
    if (bytes <= maxBytes) return;
    // The rest is thrown away unread. Cutting the connection would hide the refusal from the client.
    setImmediate(() => request.resume());
    throw tooLarge(maxBytes);
  };
  assertFits(Number(request.headers["content-length"] ?? 0));
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    assertFits(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Undoes a `Content-Encoding`. The limit holds for what comes out, too. */
export function decompress(body: Uint8Array, header: string | undefined, maxBytes: number): Uint8Array {
  const encoding = header?.toLowerCase() || "identity";
  if (encoding === "identity") return body;
  if (encoding !== "zstd") throw new Refusal(415, `The local server takes no requests compressed with ${encoding}.`);
  const { zstdDecompressSync } = zlib as { zstdDecompressSync?: Decompress };
  if (!zstdDecompressSync) throw new Refusal(415, "The local server takes zstd only on Node 22.15 and later.");
  try {
    if (frameLength(body) !== body.length) throw new Error("it is not one whole frame");
    return zstdDecompressSync(body, { maxOutputLength: maxBytes });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE") throw tooLarge(maxBytes);
    throw new Refusal(400, `The body is not valid zstd: ${messageOf(error)}.`);
  }
}

/** How long the zstd frame at the start says it is (RFC 8878). Node decodes one that is cut short without a word. */
function frameLength(bytes: Uint8Array): number {
  const flags = bytes[4] ?? 0;
  const singleSegment = (flags >> 5) & 1;
  const contentSize = flags >> 6 ? 1 << (flags >> 6) : singleSegment;
  const dictionary = (1 << (flags & 3)) >> 1;
  for (let at = 6 - singleSegment + dictionary + contentSize; at + 3 <= bytes.length; ) {
    const header = bytes.subarray(at, at + 3).reduceRight((value, byte) => value * 256 + byte);
    const isRun = (header & 6) === 2;
    at += 3 + (isRun ? 1 : header >> 3);
    if (header & 1) return at + (flags & 4);
  }
  return Infinity;
}
