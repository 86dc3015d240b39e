import type { Readable, Writable } from "node:stream";

export type Output = Writable & { isTTY?: boolean; columns?: number };

/** What a command has of its process. Tests pass streams of their own. */
export interface Io {
  stdin: Readable & { isTTY?: boolean };
  stdout: Output;
  stderr: Output;
  /** Aborts on Ctrl-C. */
  signal: AbortSignal;
}
