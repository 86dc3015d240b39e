import { TinkerError } from "../../core/errors.js";

/** Devices on Windows, whatever their ending and folder. */
const DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

/** Text from a server, safe to print. */
export const quoted = (name: string): string => JSON.stringify(name.slice(0, 200).replace(/[\p{Cc}\p{Cf}]/gu, "?"));

export const refused = (problem: string): TinkerError =>
  new TinkerError(`${problem} The transfer was refused. Check that the server is one you trust.`, {
    code: "invalid_response",
    category: "server",
  });

/** A name from a server as a path below a folder, or "" for the folder itself. The rules are the same on every system. */
export function safePath(name: string): string {
  const parts = name.split("/").filter((part) => part !== "" && part !== ".");
  // Windows drops dots and spaces at the end of a part, so ".. " leads upwards too.
  const unsafe = (part: string): boolean => /[\\:\p{Cc}]|[. ]$/u.test(part) || DEVICE.test(part);
  if (name.startsWith("/") || parts.some(unsafe)) {
    throw refused(`The server named a file ${quoted(name)}, which could lie outside the folder.`);
  }
  return parts.join("/");
}

/** The names of one checkpoint's files. */
export class FileNames {
  readonly #byKey = new Map<string, string>();

  /** Checks a name, and gives it as a relative path. Two that some file system would take for one are refused. */
  add(name: string): string {
    const path = safePath(name);
    if (!path) throw refused("The server gave a file no name.");
    const key = path.normalize().toLowerCase();
    if (this.#byKey.has(key)) throw refused(`The server named the file ${quoted(path)} twice.`);
    this.#byKey.set(key, path);
    return path;
  }

  get sorted(): string[] {
    return [...this.#byKey.values()].sort();
  }
}
