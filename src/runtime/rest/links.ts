import { clock } from "../core/clock.js";
import { checkUrl, quoted, refused } from "../http/download.js";
import { reporter } from "../http/progress.js";
import type { Scope } from "./calls.js";
import type { DownloadCheckpointParams } from "./params.js";
import { parseTime } from "./times.js";
import { getFile, storeTransfer, type UrlSource } from "./transfer/store.js";

const RENEW_LEAD_MS = 300_000;
const ASSUMED_LIFE_MS = 900_000;

/** Signed URLs by file name, as a server gives them out. */
export interface SignedUrls {
  urls: Record<string, string>;
  expires?: string | null | undefined;
}

/** When to renew new URLs. If they already look expired, our clock is wrong, so they are used until the store refuses one. */
function renewalTime(expires: SignedUrls["expires"]): number {
  const stated = parseTime(expires ?? "") - clock.date();
  const lifeMs = Number.isNaN(stated) ? ASSUMED_LIFE_MS : stated;
  return lifeMs > 0 ? clock.now() + lifeMs - Math.min(RENEW_LEAD_MS, lifeMs / 2) : Infinity;
}

/** Signed URLs that are renewed shortly before they expire, or when the store refuses one. */
export class Links {
  #current: SignedUrls;
  #renewAt: number;

  constructor(
    first: SignedUrls,
    private readonly renew: () => Promise<SignedUrls>,
  ) {
    this.#current = first;
    this.#renewAt = renewalTime(first.expires);
    for (const [name, url] of Object.entries(first.urls)) checkUrl(url, name);
  }

  get names(): string[] {
    return Object.keys(this.#current.urls);
  }

  /** Downloads the file that has this name. */
  save(scope: Scope, name: string, file: string, onProgress: DownloadCheckpointParams["onProgress"]): Promise<void> {
    const source: UrlSource = async (refusedLast) => {
      if (refusedLast || clock.now() >= this.#renewAt) {
        this.#current = await this.renew();
        this.#renewAt = renewalTime(this.#current.expires);
      }
      const url = this.#current.urls[name];
      if (url === undefined) throw refused(`The server no longer lists the file ${quoted(name)}.`);
      return checkUrl(url, name);
    };
    return getFile(storeTransfer(scope, "GET", name), source, file, reporter(name, onProgress));
  }
}
