import { open, stat } from "node:fs/promises";
import { diskFault, fileError } from "../../core/files.js";
import type { Report } from "../../http/progress.js";
import { exchange, statusFault, type Transfer } from "./exchange.js";
import { Retries } from "./retries.js";

const CHUNK_BYTES = 2 ** 16;

/** A signed URL, and the headers that its signature covers. */
export interface Destination {
  url: URL;
  headers: Record<string, string>;
}

/** Streams a file, or sends bytes, in one PUT. A signed URL takes no part of a file, so a retry sends all of it again. */
export async function putFile(
  transfer: Transfer,
  to: Destination,
  source: string | Buffer,
  report: Report,
): Promise<void> {
  if (typeof source !== "string") {
    return put(transfer, to, source.length, report, async (at) => source.subarray(at, at + CHUNK_BYTES));
  }
  const fault = diskFault(`read ${source}`);
  const changed = (): Error => fileError(`${source} changed during the upload. Upload it again once it is complete.`);
  const handle = await open(source).catch(fault);
  try {
    const before = await handle.stat();
    await put(transfer, to, before.size, report, async (at) => {
      const length = Math.min(CHUNK_BYTES, before.size - at);
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, at).catch(fault);
      if (bytesRead === 0) throw changed();
      return buffer.subarray(0, bytesRead);
    });
    const after = await stat(source).catch(fault);
    if (after.size !== before.size || after.mtimeMs !== before.mtimeMs) throw changed();
  } finally {
    await handle.close();
  }
}

async function put(
  transfer: Transfer,
  { url, headers }: Destination,
  size: number,
  report: Report,
  readAt: (position: number) => Promise<Buffer>,
): Promise<void> {
  for (const retries = new Retries(transfer); ; ) {
    let sent = 0;
    async function* chunks(): AsyncGenerator<Buffer> {
      report(0, size);
      while (sent < size) {
        const chunk = await readAt(sent);
        sent += chunk.length;
        report(sent, size);
        yield chunk;
      }
    }
    // Stores refuse a body whose length is not announced.
    const request = { url, headers: { ...headers, "content-length": String(size) }, body: chunks() };
    try {
      return await exchange(transfer, request, async (reply) => {
        if (reply.status < 200 || reply.status > 299) throw await statusFault(transfer, reply);
      });
    } catch (error) {
      await retries.after(error, url);
    }
  }
}
