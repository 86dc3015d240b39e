/** UTF-16 shows by its byte order mark, or by the zero beside a first letter. */
export function encodingOf(bytes: Buffer): "utf-8" | "utf-16le" | "utf-16be" {
  const start = bytes.toString("latin1", 0, 2);
  if (/^(\xff\xfe|[\t-~]\0)/.test(start)) return "utf-16le";
  return /^(\xfe\xff|\0[\t-~])/.test(start) ? "utf-16be" : "utf-8";
}

/** The text, however an editor saved it, with LF for every line end. Undefined if it is cut short or is not text. */
export function decodeText(bytes: Buffer): string | undefined {
  try {
    const text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
    return text.includes("\0") ? undefined : text.replace(/\r\n?/g, "\n");
  } catch (error) {
    // The decoder throws a TypeError for invalid bytes, which the caller reports.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}
