import type { Schemas } from "../../generated/client.js";
import { clock } from "../../runtime/core/clock.js";
import { Refusal } from "../../runtime/http/server.js";
import type { Adapter, OptimizerState } from "../model/index.js";
import { found } from "../refusal.js";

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
  expiresAt?: number | undefined;
  public: boolean;
}

export type Content = Omit<Checkpoint, "savedAt" | "expiresAt" | "public">;

export type Address = Pick<Checkpoint, "run" | "kind" | "name">;

export const pathOf = ({ run, kind, name }: Address): string => `tinker://${run}/${kind}/${name}`;

export const expiryAfter = (seconds: number | null | undefined): number | undefined =>
  seconds ? clock.date() + seconds * 1000 : undefined;

export const isoTime = (ms: number): string => new Date(ms).toISOString();

const isLive = ({ expiresAt = Infinity }: Checkpoint): boolean => expiresAt > clock.date();

const byPath = (all: Checkpoint[]): Map<string, Checkpoint> => new Map(all.map((entry) => [pathOf(entry), entry]));

/** The saved weights of every run. Those that have expired are hidden at once, and dropped with the next change. */
export class Checkpoints {
  #byPath: Map<string, Checkpoint>;

  constructor(
    saved: Checkpoint[],
    /** Called before each change. If it throws, the change is not made. */
    private readonly persist?: (all: Checkpoint[]) => void,
  ) {
    this.#byPath = byPath(saved);
  }

  /** Oldest first. */
  all(): Checkpoint[] {
    return [...this.#byPath.values()].filter(isLive);
  }

  get(path: string): Checkpoint {
    return found(this.#find(path), `checkpoint ${path}`);
  }

  assertFree(address: Address): void {
    if (this.#find(pathOf(address))) throw new Refusal(409, `The checkpoint ${pathOf(address)} already exists.`);
  }

  /** Returns its path. */
  put(content: Content, ttlSeconds?: number): string {
    const path = pathOf(content);
    const added = { ...content, savedAt: clock.date(), expiresAt: expiryAfter(ttlSeconds), public: false };
    this.#commit([...this.#without(this.#find(path)), added]);
    return path;
  }

  change(path: string, changes: Partial<Pick<Checkpoint, "expiresAt" | "public">>): void {
    const old = this.get(path);
    this.#commit(this.all().map((entry) => (entry === old ? { ...old, ...changes } : entry)));
  }

  delete(path: string): void {
    this.#commit(this.#without(this.get(path)));
  }

  #without(unwanted: Checkpoint | undefined): Checkpoint[] {
    return this.all().filter((entry) => entry !== unwanted);
  }

  #commit(all: Checkpoint[]): void {
    this.persist?.(all);
    this.#byPath = byPath(all);
  }

  #find(path: string): Checkpoint | undefined {
    const entry = this.#byPath.get(path);
    return entry && isLive(entry) ? entry : undefined;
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
