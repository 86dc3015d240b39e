import type { Schemas } from "../../generated/client.js";
import { clock } from "../../runtime/async/clock.js";
import type { Adapter, OptimizerState } from "../model/index.js";
import { found, Refusal } from "../refusal.js";

const TYPES = { weights: "training", sampler_weights: "sampler", external_weights: "external" } as const;

export type Kind = keyof typeof TYPES;

export interface Checkpoint {
  run: string;
  kind: Kind;
  name: string;
  adapter: Adapter;
  optimizer?: OptimizerState | undefined;
  metadata?: Readonly<Record<string, string>> | undefined;
  /** Milliseconds since 1970. */
  savedAt: number;
  expiresAt: number | undefined;
  public: boolean;
}

export type Address = Pick<Checkpoint, "run" | "kind" | "name">;

export const pathOf = ({ run, kind, name }: Address): string => `tinker://${run}/${kind}/${name}`;

export const expiryAfter = (seconds: number | null | undefined): number | undefined =>
  seconds ? clock.date() + seconds * 1000 : undefined;

export const isoTime = (ms: number): string => new Date(ms).toISOString();

/** The saved weights of every run, in memory. */
export class Checkpoints {
  readonly #byPath = new Map<string, Checkpoint>();

  /** Oldest first. */
  all(): Checkpoint[] {
    return [...this.#byPath.keys()].flatMap((path) => this.#find(path) ?? []);
  }

  get(path: string): Checkpoint {
    return found(this.#find(path), `checkpoint ${path}`);
  }

  assertFree(address: Address): void {
    if (this.#find(pathOf(address))) throw new Refusal(409, `The checkpoint ${pathOf(address)} already exists.`);
  }

  /** Returns its path. */
  put(content: Omit<Checkpoint, "savedAt" | "expiresAt" | "public">, ttlSeconds?: number): string {
    const path = pathOf(content);
    this.#byPath.delete(path);
    this.#byPath.set(path, { ...content, savedAt: clock.date(), expiresAt: expiryAfter(ttlSeconds), public: false });
    return path;
  }

  change(path: string, changes: Partial<Pick<Checkpoint, "expiresAt" | "public">>): void {
    Object.assign(this.get(path), changes);
  }

  delete(path: string): void {
    this.#byPath.delete(pathOf(this.get(path)));
  }

  #find(path: string): Checkpoint | undefined {
    if ((this.#byPath.get(path)?.expiresAt ?? Infinity) <= clock.date()) this.#byPath.delete(path);
    return this.#byPath.get(path);
  }
}

export function describeCheckpoint(checkpoint: Checkpoint, base_model: string): Schemas["Checkpoint"] {
  const { kind, name, adapter, optimizer, savedAt, expiresAt, metadata } = checkpoint;
  const tensors = [adapter, optimizer].flatMap((part) => Object.values(part?.tensors ?? {}));
  return {
    checkpoint_id: `${kind}/${name}`,
    checkpoint_type: TYPES[kind],
    time: isoTime(savedAt),
    tinker_path: pathOf(checkpoint),
    size_bytes: tensors.reduce((sum, { data }) => sum + data.byteLength, 0),
    public: checkpoint.public,
    expires_at: expiresAt === undefined ? null : isoTime(expiresAt),
    user_metadata: metadata ?? null,
    base_model,
  };
}
