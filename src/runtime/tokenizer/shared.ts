import { abortable } from "../core/abort.js";
import { callListener } from "../core/async.js";
import type { TransferProgress } from "../http/progress.js";
import type { LoadTokenizerOptions, Tokenizer } from "./types.js";

/** What a load gets in place of any one caller's options. */
export interface LoadContext {
  /** Aborts when the last caller has stopped waiting. */
  signal: AbortSignal;
  report: (progress: TransferProgress) => void;
}

interface Load {
  result: Promise<Tokenizer>;
  callers: Set<LoadTokenizerOptions>;
  controller: AbortController;
}

const loaded = new Map<string, Tokenizer>();
const pending = new Map<string, Load>();

/** Runs one load for all callers with the same key and keeps its tokenizer. A failure is not remembered. */
export async function shared(
  key: string,
  options: LoadTokenizerOptions,
  task: (context: LoadContext) => Promise<Tokenizer>,
): Promise<Tokenizer> {
  options.signal?.throwIfAborted();
  const known = loaded.get(key);
  if (known) return known;
  const load = pending.get(key) ?? start(task);
  pending.set(key, load);
  // A copy, because two calls may pass the same object.
  const caller = { ...options };
  load.callers.add(caller);
  try {
    const tokenizer = await abortable(load.result, options.signal);
    loaded.set(key, tokenizer);
    return tokenizer;
  } finally {
    load.callers.delete(caller);
    if (load.callers.size === 0) {
      pending.delete(key);
      load.controller.abort();
    }
  }
}

function start(task: (context: LoadContext) => Promise<Tokenizer>): Load {
  const callers = new Set<LoadTokenizerOptions>();
  const controller = new AbortController();
  const report = (progress: TransferProgress): void => {
    for (const { onProgress } of callers) void callListener(onProgress, progress, "onProgress");
  };
  return { callers, controller, result: task({ signal: controller.signal, report }) };
}
