import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { messageOf, misconfigured } from "../errors.js";
import { encodingOf } from "../files/text.js";
import { isRecord } from "../schema.js";
import type { ClientOptions } from "./options.js";

/** A key, a command that prints one, or both, in which case the server may ask for the command. */
export interface CredentialSource {
  key: string | undefined;
  command: string | undefined;
  /** The command's environment. */
  env: NodeJS.ProcessEnv;
}

export function findCredential(options: ClientOptions, env: NodeJS.ProcessEnv): CredentialSource {
  const command = options.credentialCommand?.trim() || env.TINKER_CREDENTIAL_CMD?.trim() || undefined;
  const key =
    checkKey(options.apiKey, "apiKey") ??
    (options.credentialCommand ? undefined : checkKey(env.TINKER_API_KEY, "TINKER_API_KEY")) ??
    (command ? undefined : readDefaultKey(join(homedir(), ".tinker", "credentials.json")));
  if (!key && !command) {
    throw misconfigured("There is no API key. Set TINKER_API_KEY or TINKER_CREDENTIAL_CMD, or pass apiKey.");
  }
  return { key, command, env };
}

export function checkKey(text: string | undefined, source: string): string | undefined {
  const key = text?.trim();
  if (key && !/^[!-~]+$/.test(key)) {
    throw misconfigured(`The key from ${source} has a space, a line break or a character that is not ASCII inside it.`);
  }
  return key || undefined;
}

/** Reads the file of the official command line, which tinkex never writes. */
function readDefaultKey(path: string): string | undefined {
  const unusable = (why: string): Error => misconfigured(`${path} ${why}. Mend it, or set TINKER_API_KEY.`);
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    if (isRecord(error) && (error.code === "ENOENT" || error.code === "ENOTDIR")) return undefined;
    throw unusable(`cannot be read (${messageOf(error)})`);
  }
  let file: unknown;
  try {
    file = JSON.parse(new TextDecoder(encodingOf(bytes)).decode(bytes));
  } catch {
    // The parser's own message quotes the text, keys included.
    throw unusable("is not valid JSON");
  }
  if (!isRecord(file) || !isRecord(file.keys)) throw unusable('has no "keys" object');
  if (Number(file.version) !== 1) throw unusable('is not of "version" 1, the only one that tinkex reads');
  const entry = file.keys[String(file.default)];
  if (file.default === undefined || file.default === null) return undefined;
  if (entry === undefined) throw unusable('has a "default" that names none of its "keys"');
  if (!isRecord(entry) || typeof entry.key !== "string") throw unusable('has a default entry without a "key"');
  return checkKey(entry.key, path);
}
