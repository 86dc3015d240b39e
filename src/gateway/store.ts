import { tooLarge } from "../runtime/http/server.js";

/** The bytes that an entry takes apart from its content. */
const ENTRY_OVERHEAD = 500;

/** A map that drops its least recently used entries when their sizes add up to more than a limit. */
export class Store<Value> {
  readonly #entries = new Map<string, { value: Value; size: number }>();
  readonly #limit: number;
  #size = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get(key: string): { value: Value; size: number } | undefined {
    const entry = this.#entries.get(key);
    if (entry) this.set(key, entry.value, entry.size);
    return entry;
  }

  set(key: string, value: Value, size: number): void {
    this.#delete(key);
    this.#entries.set(key, { value, size });
    this.#size += size + ENTRY_OVERHEAD;
    for (const oldest of this.#entries.keys()) {
      if (this.#size <= this.#limit || oldest === key) break;
      this.#delete(oldest);
    }
  }

  #delete(key: string): void {
    const entry = this.#entries.get(key);
    if (entry) this.#size -= entry.size + ENTRY_OVERHEAD;
    this.#entries.delete(key);
  }
}

/** One request's access to the earlier replies and conversations that it may refer to by id. */
export class References {
  /** The size of the request with all that it refers to. Without a limit, a small body could expand to any size. */
  size: number;
  readonly #store: Store<unknown>;
  readonly #maxSize: number;

  constructor(store: Store<unknown>, bodySize: number, maxSize: number) {
    this.#store = store;
    this.size = bodySize;
    this.#maxSize = maxSize;
  }

  get<Value>(kind: string, id: string): Value | undefined {
    const entry = this.#store.get(`${kind} ${id}`);
    this.size += entry?.size ?? 0;
    if (this.size > this.#maxSize) throw tooLarge(this.#maxSize);
    return entry?.value as Value | undefined;
  }

  set(kind: string, id: string, value: unknown, size: number): void {
    this.#store.set(`${kind} ${id}`, value, size);
  }
}
