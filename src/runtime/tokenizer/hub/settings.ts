import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { failure } from "../failure.js";
import { parseFile } from "../parse-file.js";

/** The Hub settings of Python's `huggingface_hub`. */
export interface Settings {
  cache: string;
  /** Without a trailing slash. */
  endpoint: string;
  offline: boolean;
  /** How long the server may stay silent, by HTTP method. */
  timeoutMs: { HEAD: number; GET: number };
  /** A function, so that a load from the cache never touches the token. */
  readToken: () => Promise<string | undefined>;
}

/** Reads the variables that Python reads, in the same order. An empty one counts as unset. */
export function readSettings(env: NodeJS.ProcessEnv): Settings {
  const first = (...names: string[]): string | undefined => names.map((name) => env[name]?.trim()).find(Boolean);
  const flag = (...names: string[]): boolean => /^(1|on|yes|true)$/i.test(first(...names) ?? "");
  const timeoutMs = (name: string): number => Math.ceil(Number(first(name)) > 0 ? Number(first(name)) * 1000 : 10_000);
  // A .env file or a container's settings pass `~` and `$HOME` on unexpanded.
  const expand = (path: string): string =>
    resolve(
      path.replace(/^~(?=$|[/\\])/, homedir).replace(/\$(?:(\w+)|\{(\w+)\})/g, (all, a, b) => env[a ?? b] ?? all),
    );
  const home = first("HF_HOME") ?? join(first("XDG_CACHE_HOME") ?? "~/.cache", "huggingface");

  async function readToken(): Promise<string | undefined> {
    if (flag("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return undefined;
    const name = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].find((candidate) => first(candidate));
    const file = expand(first("HF_TOKEN_PATH") ?? join(home, "token"));
    const token = name ? first(name) : await parseFile(file, "Save the token in it again.", (text) => text.trim());
    if (token && /[^!-~]|["']|^\w+=[^=]/.test(token)) {
      throw failure(`${name ?? file} must hold a Hugging Face token alone, without quotes, spaces or other lines.`);
    }
    return token || undefined;
  }

  return {
    cache: expand(first("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") ?? join(home, "hub")),
    endpoint: (first("HF_ENDPOINT") ?? "https://huggingface.co").replace(/\/+$/, ""),
    offline: flag("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"),
    timeoutMs: { HEAD: timeoutMs("HF_HUB_ETAG_TIMEOUT"), GET: timeoutMs("HF_HUB_DOWNLOAD_TIMEOUT") },
    readToken,
  };
}
