import { callListener } from "../../runtime/core/async.js";
import { clock } from "../../runtime/core/clock.js";
import type { TrainingWarning } from "../run/read.js";
import type { TokenBudget } from "./budget.js";
import type { LoopEvent, LoopParams } from "./types.js";

const LISTENER_WAIT_MS = 10_000;

/** Sends a run's events to `onProgress`, and collects its warnings. */
export class Progress {
  /** The steps of the whole run. It is 0 until the data has been checked. */
  steps = 0;
  readonly #pending = new Set<Promise<void>>();
  readonly #warned = new Set<string>();

  constructor(
    private readonly params: Pick<LoopParams, "service" | "onProgress">,
    private readonly budget: TokenBudget,
    /** The run's warnings so far, starting with those from before it was resumed. */
    readonly warnings: TrainingWarning[],
  ) {}

  emit(step: number, event: LoopEvent): void {
    const full = { ...event, step, steps: this.steps, tokensSpent: this.budget.spent };
    const done = callListener(this.params.onProgress, full, "onProgress");
    if (!done) return;
    this.#pending.add(done);
    void done.then(() => this.#pending.delete(done));
  }

  /** Warns once for each `topic`, so that a condition which holds at every step does not flood the log. */
  warn(step: number, code: TrainingWarning["code"], message: string, topic = ""): void {
    if (this.#warned.has(`${code} ${topic}`)) return;
    this.#warned.add(`${code} ${topic}`);
    if (!this.warnings.some((earlier) => earlier.message === message)) this.warnings.push({ code, message });
    this.params.service.warn(code, message);
    this.emit(step, { type: "warning", code, message });
  }

  /** Waits for async listeners, which may be writing the last metrics somewhere, for 10 s at most. */
  flush(): Promise<void> {
    return new Promise((resolve) => {
      const cancel = clock.after(LISTENER_WAIT_MS, resolve);
      void Promise.all(this.#pending).then(cancel).then(resolve);
    });
  }
}
