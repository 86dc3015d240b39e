import { HALTED, messageOf, reword, TinkerError } from "../../errors.js";

/** What to pass to `createTrainingClientFromState`. */
export interface ResumePoint {
  path: string;
  optimizer: boolean;
}

/** The gradient call that halted a client. */
export interface Halt {
  name: string;
  /** Undefined if it never got a number. */
  seqId: number | undefined;
  /** What that call rejects with. */
  cause: unknown;
  reason: string;
}

/** Remembers a model's steps and checkpoints, so that a halt can say where the run stands. */
export class Ledger {
  readonly #checkpoints: (ResumePoint & { seqId: number })[];
  /** The gradient calls that have been sent and have not succeeded. Results arrive in any order. */
  readonly #unsure = new Set<number>();
  #lastStep = 0;

  constructor(origin?: ResumePoint) {
    this.#checkpoints = origin ? [{ ...origin, seqId: 0 }] : [];
  }

  noteStep(seqId: number): void {
    this.#lastStep = seqId;
  }

  noteGradient(seqId: number, state: "sent" | "done"): void {
    if (state === "sent") this.#unsure.add(seqId);
    else this.#unsure.delete(seqId);
  }

  noteCheckpoint(seqId: number, path: string): void {
    this.#checkpoints.push({ seqId, path, optimizer: true });
  }

  halt(name: string, seqId: number | undefined, error: unknown): Halt {
    const halt = { name, seqId, cause: error, reason: messageOf(error).replace(/\.?$/, ".") };
    return error instanceof TinkerError
      ? { ...halt, cause: reword(error, `${halt.reason} ${this.#standing(halt)}`) }
      : halt;
  }

  haltedError(halt: Halt): TinkerError {
    const { name, cause, reason } = halt;
    return new TinkerError(
      `This call was not sent, because an earlier ${name} failed: ${reason} ${this.#standing(halt)}`,
      {
        code: "training_halted",
        category: cause instanceof TinkerError ? cause.category : "user",
        cause,
      },
    );
  }

  #standing({ seqId = Infinity }: Halt): string {
    // A checkpoint from after a failure, even one that is yet to be heard of, may hold a step with doubtful gradients.
    const [firstUnsure = seqId] = this.#unsure;
    const sound = this.#checkpoints
      .filter((checkpoint) => checkpoint.seqId < Math.min(seqId, firstUnsure))
      .sort((a, b) => a.seqId - b.seqId)
      .at(-1);
    const resume = sound
      ? `Resume with createTrainingClientFromState({ path: ${JSON.stringify(sound.path)}, optimizer: ${sound.optimizer} }).`
      : "There is no checkpoint from before the failure to resume from with createTrainingClientFromState.";
    return [
      HALTED,
      this.#lastStep > seqId &&
        `An optimStep (seq_id ${this.#lastStep}) was already on the server and cannot be recalled.`,
      this.#lastStep === seqId && "The step had been sent and cannot be recalled, so it may have been applied.",
      resume,
      "saveState can still rescue the weights as they are.",
    ]
      .filter(Boolean)
      .join(" ");
  }
}
