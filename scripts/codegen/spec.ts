import { parseDocument } from "yaml";

/** A value in the spec with its location, so that every error can name the place. */
export class Node {
  constructor(
    readonly value: unknown,
    readonly path: readonly string[] = [],
    private readonly root?: Node,
  ) {}

  get exists(): boolean {
    return this.value !== undefined;
  }

  get key(): string {
    return this.path.at(-1) ?? "";
  }

  get(key: string): Node {
    const { value } = this;
    const child: unknown = typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
    return new Node(child, [...this.path, key], this.root ?? this);
  }

  /** The members of a mapping or a list, or none if the node is absent. */
  children(): Node[] {
    if (!this.exists) return [];
    if (typeof this.value !== "object" || this.value === null) return this.fail("expected a mapping or a list");
    return Object.keys(this.value).map((key) => this.get(key));
  }

  text(): string {
    return typeof this.value === "string" ? this.value : this.fail(this.exists ? "expected text" : "this is required");
  }

  oneOf<T>(allowed: readonly T[]): T {
    const match = allowed.find((value) => value === this.value);
    return match ?? this.fail(`expected one of ${allowed.join(", ")}`);
  }

  /** A misspelt key would otherwise be silently ignored. */
  onlyKeys(allowed: readonly string[]): this {
    const stray = this.children().find(({ key }) => !allowed.includes(key));
    const what = stray?.key.startsWith("x-") ? "extension" : "key";
    return stray ? stray.fail(`unknown ${what}; the known ones are ${allowed.join(", ")}`) : this;
  }

  /** Follows `$ref`s to the node that they end at. */
  resolve(seen: readonly string[] = []): Node {
    const ref = this.get("$ref");
    if (!ref.exists) return this;
    const pointer = ref.text();
    if (!pointer.startsWith("#/")) ref.fail("only references within this file are supported");
    if (seen.includes(pointer)) ref.fail("these references form a circle");
    const target = pointer
      .split("/")
      .slice(1)
      .reduce((node: Node, key) => node.get(key.replaceAll("~1", "/").replaceAll("~0", "~")), this.root ?? this);
    return target.exists ? target.resolve([...seen, pointer]) : ref.fail(`${pointer} does not exist`);
  }

  fail(problem: string): never {
    throw new SourceError(`openapi.yaml, at ${this.path.join(" > ") || "the top"}: ${problem}`);
  }
}

/** An error in `openapi.yaml` or `tinker.proto`, as opposed to one in the generator. */
export class SourceError extends Error {}

export function readSpec(text: string): Node {
  const document = parseDocument(text);
  const [error] = document.errors;
  if (error) throw new SourceError(`openapi.yaml: ${error.message}`);
  const spec = new Node(document.toJS());
  if (!String(spec.get("openapi").value).startsWith("3.1.")) spec.get("openapi").fail("expected OpenAPI 3.1");
  return spec;
}
