type Compress = (bytes: Uint8Array, done: (error: Error | null, compressed: Uint8Array) => void) => void;

/** Compresses on the thread pool, or gives undefined on a runtime without zstd, such as Node before 22.15. */
export async function zstd(bytes: Uint8Array): Promise<Uint8Array | undefined> {
  const compress: Compress | undefined = Reflect.get(await import("node:zlib"), "zstdCompress");
  if (!compress) return undefined;
  // Compression only saves bandwidth, so after a failure the request is sent uncompressed.
  return new Promise((resolve) => compress(bytes, (error, compressed) => resolve(error ? undefined : compressed)));
}
