import { abortable } from "../core/abort.js";
import { reword } from "../core/errors.js";
import { Semaphore } from "../core/waitlist.js";
import { isOutOfSlots } from "../servers/errors.js";

/** More would only take slots from the server's other users, since a copy can be loaded again. */
const MAX_IDLE_COPIES = 2;

/** A model that is loaded only for a sampler, which loads it again when it is next needed. */
export interface Copy {
  readonly isIdle: boolean;
  /** Takes no more samples, and unloads the model once its current ones have ended. */
  unload(): Promise<void>;
}

/** What a session holds on a server that has few slots for models. */
export class Slots {
  /** The ids of the loaded models. */
  readonly models = new Set<string>();
  /** Those that have had a backward pass. */
  readonly trained = new Set<string>();
  /** The paths of the checkpoints to delete when the session is over. */
  readonly temporary = new Set<string>();
  /** The least recently used first. */
  readonly copies = new Set<Copy>();
  /** For each run, what its newest sampler weights were saved as. */
  readonly latestSampler = new Map<string, string>();
  readonly #lock = new Semaphore(1);

  /** Runs tasks that create a model, one at a time, and unloads copies to make room for them. */
  take<T>(signal: AbortSignal, create: () => Promise<T>): Promise<T> {
    return this.#lock.spend(1, signal, async () => {
      const idle = (): Copy[] => [...this.copies].filter(({ isIdle }) => isIdle);
      for (const copy of idle().slice(0, -MAX_IDLE_COPIES)) await abortable(copy.unload(), signal);
      for (;;) {
        try {
          return await create();
        } catch (error) {
          if (!isOutOfSlots(error)) throw error;
          const [copy] = [...idle(), ...this.copies];
          const hint =
            "Unload a model, or start the server with more slots. Sampling from a model takes a second one, and those of a client that was killed are freed after five minutes.";
          if (!copy) throw reword(error, error.problem.replace(/\.?$/, "."), { hint });
          await abortable(copy.unload(), signal);
        }
      }
    });
  }
}
