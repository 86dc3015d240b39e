import { type FileHandle, open } from "node:fs/promises";
import type { Report } from "../../http/progress.js";
import { exchange, mayHaveExpired, statusFault, type Transfer, transferError } from "./exchange.js";
import { Retries } from "./retries.js";
import type { Incoming } from "./send.js";

const MAX_OVERLAP = 4096;

/** Gives the file's URL. With `renew`, the last one was refused. */
export type UrlSource = (renew: boolean) => Promise<URL>;

/** What tells one version of a file from another. */
interface Version {
  tag: string | undefined;
  size: number | undefined;
  resumable: boolean;
}

/** Streams a signed URL into a new file, and goes on from where it was after a fault. */
export async function getFile(transfer: Transfer, source: UrlSource, file: string, report: Report): Promise<void> {
  const handle = await open(file, "wx+");
  const partial = new PartialFile(transfer, handle, report);
  const retries = new Retries(transfer);
  let furthest = 0;
  let renewed = false;
  try {
    for (let url = await source(false); ; ) {
      let renew = false;
      try {
        if (await partial.fetchRest(url)) return;
      } catch (error) {
        if (partial.bytes > furthest) {
          furthest = partial.bytes;
          renewed = false;
          retries.reset();
        }
        renew = !renewed && mayHaveExpired(error);
        renewed ||= renew;
        if (!renew) await retries.after(error, url);
      }
      url = await source(renew);
    }
  } finally {
    await handle.close();
  }
}

/** A file as far as it has come. */
class PartialFile {
  bytes = 0;
  #version: Version | undefined;

  constructor(
    private readonly transfer: Transfer,
    private readonly handle: FileHandle,
    private readonly report: Report,
  ) {}

  /** Resolves with false if what is here cannot be continued. The next attempt then asks for all of the file. */
  async fetchRest(url: URL): Promise<boolean> {
    const known = this.bytes > 0 && this.#version?.resumable ? this.#version : undefined;
    // Where the store names no version, the last bytes are fetched again, and must be the same.
    const overlap = known && !known.tag ? Math.min(MAX_OVERLAP, Math.ceil(this.bytes / 2)) : 0;
    const from = this.bytes - overlap;
    const headers = { "accept-encoding": "identity", ...(known && { range: `bytes=${from}-` }) };
    const done = await exchange(this.transfer, { url, headers }, async (reply) => {
      if (reply.status === 200) return this.#begin(reply);
      if (!known || ![206, 416].includes(reply.status)) throw await statusFault(this.transfer, reply);
      const [, start, size] = /^bytes (\d+)-\d+\/(\d+)$/.exec(reply.headers["content-range"] ?? "") ?? [];
      const { tag, resumable } = versionOf(reply);
      const same = resumable && tag === known.tag && Number(size) === (known.size ?? Number(size));
      if (!same || Number(start) !== from) return false;
      known.size = Number(size);
      return this.#append(reply, await this.#tail(overlap));
    });
    if (!done) this.#version = undefined;
    return done;
  }

  async #begin(reply: Incoming): Promise<boolean> {
    await this.handle.truncate(0);
    this.bytes = 0;
    this.#version = versionOf(reply);
    this.report(0, this.#version.size);
    return this.#append(reply, Buffer.alloc(0));
  }

  async #tail(length: number): Promise<Buffer> {
    return (await this.handle.read(Buffer.alloc(length), 0, length, this.bytes - length)).buffer;
  }

  /** Writes a body that must begin with the bytes `expected`, which the file ends in already. */
  async #append({ body }: Incoming, expected: Buffer): Promise<boolean> {
    const size = this.#version?.size;
    let unmatched = expected;
    for await (const chunk of body) {
      const shared = Math.min(unmatched.length, chunk.length);
      if (!unmatched.subarray(0, shared).equals(chunk.subarray(0, shared))) return false;
      unmatched = unmatched.subarray(shared);
      for (let at = shared; at < chunk.length; ) {
        const { bytesWritten } = await this.handle.write(chunk, at, chunk.length - at, this.bytes);
        at += bytesWritten;
        this.bytes += bytesWritten;
      }
      this.report(this.bytes, size);
    }
    if (size === undefined || (this.bytes === size && unmatched.length === 0)) return true;
    const problem = `ended after ${this.bytes} of ${size} bytes. Check the network and any proxy.`;
    throw transferError(this.transfer, problem, { code: "connection" });
  }
}

function versionOf({ headers }: Incoming): Version {
  // Lengths and ranges count encoded bytes, and the body has been decoded.
  const resumable = (headers["content-encoding"] ?? "identity").toLowerCase() === "identity";
  const length = headers["content-length"] ?? "";
  const strong = headers.etag?.startsWith("W/") ? undefined : headers.etag;
  return {
    tag: strong ?? headers["last-modified"],
    size: resumable && /^\d+$/.test(length) ? Number(length) : undefined,
    resumable,
  };
}
