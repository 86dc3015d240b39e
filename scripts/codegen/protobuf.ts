import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createFileRegistry, type DescField, type DescFile, fromBinary, ScalarType } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { SourceError } from "./spec.js";

// protoc-gen-es would give descriptors for a reflective codec, which takes longer to load than the rest of the package
// and copies a tensor once for each message around it. So buf compiles the file, and a plain table is written from that.

const SCALARS = ["bool", "bytes", "double", "float", "int32", "int64", "string", "uint32", "uint64"];

const PRELUDE = `export type Scalar = ${SCALARS.map((name) => JSON.stringify(name)).join(" | ")};

/** How a field is written. A map's \`type\` is that of its values, and its keys are text. */
export interface Field {
  name: string;
  no: number;
  type: Scalar | keyof Messages;
  /** A \`plain\` field is left out when it is zero or empty, and an \`optional\` one only when it is missing. */
  form: "plain" | "optional" | "list" | "map";
}
`;

/** Runs buf in a folder of its own, where it cannot pick up the `.proto` files of installed packages. */
export function compileProtobuf(proto: string): DescFile {
  const cwd = mkdtempSync(join(tmpdir(), "tinkex-codegen-"));
  try {
    writeFileSync(join(cwd, "tinker.proto"), proto);
    const program = createRequire(import.meta.url).resolve("@bufbuild/buf/bin/buf");
    const buf = spawnSync(process.execPath, [program, "build", "--as-file-descriptor-set", "-o", "-"], { cwd });
    if (buf.status !== 0) throw new SourceError(`${buf.stderr}`.trim());
    const file = createFileRegistry(fromBinary(FileDescriptorSetSchema, buf.stdout)).getFile("tinker.proto");
    if (!file || file.dependencies.length > 0) throw new SourceError("tinker.proto: imports are not supported");
    return file;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

function describe(field: DescField): { name: string; no: number; type: string; form: string } {
  const { name, number: no, fieldKind, message, scalar = ScalarType.INT32, parent, proto } = field;
  const refuse = (what: string): Error => new SourceError(`tinker.proto, at ${parent.name}.${name}: ${what}`);
  if (message?.parent) throw refuse("nested message types are not supported");
  if (fieldKind === "map" && field.mapKey !== ScalarType.STRING) throw refuse("a map's keys must be strings");
  const single = message || proto.proto3Optional || field.oneof ? "optional" : "plain";
  const form = fieldKind === "list" || fieldKind === "map" ? fieldKind : single;
  const type = message?.name ?? ScalarType[scalar].toLowerCase();
  if (!message && !SCALARS.includes(type)) throw refuse(`${type} is not supported, only ${SCALARS.join(", ")}`);
  return { name, no, type, form };
}

function typeOf({ name, type, form }: ReturnType<typeof describe>, isMessage: boolean): string {
  const scalars: Record<string, string> = { string: "string", bool: "boolean", bytes: "Uint8Array" };
  const value = isMessage ? `Messages["${type}"]` : (scalars[type] ?? "number");
  const forms: Record<string, string> = { list: `${value}[]`, map: `Record<string, ${value}>` };
  return `${name}${form === "optional" ? "?" : ""}: ${forms[form] ?? value};`;
}

export function emitMessages({ messages, enums }: DescFile): string {
  const block = (name: string, lines: string[], open: string, close: string): string =>
    [`  ${name}: ${open}`, ...lines.map((line) => `    ${line}`), `  ${close}`].join("\n");
  const types = messages.map(({ name, fields }) =>
    block(
      name,
      fields.map((field) => typeOf(describe(field), field.message !== undefined)),
      "{",
      "};",
    ),
  );
  const layouts = messages.map(({ name, fields }) => {
    const rows = fields.toSorted((a, b) => a.number - b.number).map((field) => `${JSON.stringify(describe(field))},`);
    return block(name, rows, "[", "],");
  });
  const values = enums.map(({ name, values }) => {
    const members = values.map((value) => `${value.name}: ${value.number}`).join(", ");
    return `export const ${name} = { ${members} } as const;\n`;
  });
  return [
    PRELUDE,
    ...values,
    `/** Every binary message, under its wire names. Enums and 64-bit integers are numbers. */`,
    `export interface Messages {\n${types.join("\n")}\n}\n`,
    `export const messages: Record<keyof Messages, Field[]> = {\n${layouts.join("\n")}\n};\n`,
  ].join("\n");
}
