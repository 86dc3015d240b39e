import { clock } from "../core/clock.js";
import { reporter } from "../http/progress.js";
import type { Scope } from "./calls.js";
import type { DownloadCheckpointParams } from "./params.js";
import { parseTime } from "./times.js";
import { signedUrl } from "./transfer/exchange.js";
import { getFile, type UrlSource } from "./transfer/get.js";
import { quoted, refused } from "./transfer/names.js";

const RENEW_LEAD_MS = 300_000;
const ASSUMED_LIFE_MS = 900_000;

/** Signed URLs by file name, as a server gives them out. */
export interface Grant {
  urls: Record<string, string>;
  expires?: string | null | undefined;
}

/** When to stop using URLs that have just been given out. If they seem expired our clock is off, and a refusal tells. */
function renewalTime(expires: Grant["expires"]): number {
  const stated = parseTime(expires ?? "") - clock.date();
  const lifeMs = Number.isNaN(stated) ? ASSUMED_LIFE_MS : stated;
  return lifeMs > 0 ? clock.now() + lifeMs - Math.min(RENEW_LEAD_MS, lifeMs / 2) : Infinity;
}

/** Signed URLs that are asked for again when they near their end, or have been refused. */
export class Links {
  #grant: Grant;
  #renewAt: number;

  constructor(
    first: Grant,
    private readonly renew: () => Promise<Grant>,
  ) {
    this.#grant = first;
    this.#renewAt = renewalTime(first.expires);
    for (const [name, url] of Object.entries(first.urls)) signedUrl(url, name);
  }

  get names(): string[] {
    return Object.keys(this.#grant.urls);
  }

  /** Downloads the file that has this name. */
  save(scope: Scope, name: string, file: string, onProgress: DownloadCheckpointParams["onProgress"]): Promise<void> {
    const source: UrlSource = async (refusedLast) => {
      if (refusedLast || clock.now() >= this.#renewAt) {
        this.#grant = await this.renew();
        this.#renewAt = renewalTime(this.#grant.expires);
      }
      const url = this.#grant.urls[name];
      if (url === undefined) throw refused(`The server no longer lists the file ${quoted(name)}.`);
      return signedUrl(url, name);
    };
    const transfer = { transport: scope.transport, signal: scope.options.signal, method: "GET", name } as const;
    return getFile(transfer, source, file, reporter(name, onProgress));
  }
}
