import { sleep } from "../../core/clock.js";
import { TinkerError } from "../../core/errors.js";
import { isRetryable } from "../../http/middleware/retry.js";
import { backoffMs } from "../../http/retry-policy.js";
import type { Transfer } from "./exchange.js";

const LONGEST_WAIT_MS = 30_000;

/** Allows `maxRetries` retries in a row. The short policy would not do: one stall is longer than its whole window. */
export class Retries {
  #inARow = 0;
  #attempts = 0;

  constructor(private readonly transfer: Transfer) {}

  /** The file has come further than ever before. */
  reset(): void {
    this.#inARow = 0;
  }

  /** Waits until the next attempt is due, or throws the error if there is to be none. */
  async after(error: unknown, url: URL): Promise<void> {
    const { transport, signal, method, name } = this.transfer;
    const { config, events } = transport;
    signal.throwIfAborted();
    if (!(error instanceof TinkerError) || !isRetryable(error)) throw error;
    const delayMs = error.retryAfterMs ?? backoffMs(this.#inARow);
    if (this.#inARow++ >= config.maxRetries || delayMs > LONGEST_WAIT_MS) throw error;
    const operation = method === "GET" ? "downloadFile" : "uploadFile";
    const about = { operation, method, path: `/${name}`, baseUrl: url.origin, userMetadata: config.userMetadata };
    events.emit("retry", { ...about, pool: "default", attempt: ++this.#attempts, delayMs, error });
    events.log("debug", `Retrying in ${Math.round(delayMs)} ms. ${error.message}`);
    await sleep(delayMs, signal);
  }
}
