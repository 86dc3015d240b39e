import type { Socket } from "node:net";
import { once } from "../core/async.js";
import { clock } from "../core/clock.js";
import { type CredentialSource, checkKey } from "../core/config.js";
import { misconfigured, reword, type TinkerError } from "../core/errors.js";
import type { Events } from "../core/events.js";

interface Token {
  value: string;
  /** After this time, a request starts a refresh and does not wait for it. */
  renewAt: number;
  /** After this time, a request waits for the refresh. */
  staleAt: number;
}

const RENEW_LEAD_MS = 300_000;
const STALE_LEAD_MS = 60_000;
const FAILURE_PAUSE_MS = 60_000;

/** What a client puts in `X-API-Key`: its key, its command's output, or the JWT obtained with either. */
export class Credentials {
  readonly #source: CredentialSource;
  readonly #events: Events;
  /** The latest credentials, which are kept out of errors. */
  readonly #secrets: string[] = [];
  #commandOutput = once(() => this.#runCommand());
  #key: string | undefined;
  #commandWorks = false;
  #exchange: (() => Promise<string>) | undefined;
  #token: Token | undefined;
  #refreshing: Promise<string> | undefined;

  constructor(source: CredentialSource, events: Events) {
    this.#source = source;
    this.#events = events;
    this.#key = source.key;
  }

  get secrets(): readonly (string | undefined)[] {
    return [this.#source.key, ...this.#secrets];
  }

  /** Switches to JWTs, and obtains the first. */
  async useTokens(exchange: () => Promise<string>, commandRequired: boolean): Promise<void> {
    if (commandRequired && !this.#key?.startsWith("eyJ")) {
      if (!this.#source.command) {
        throw misconfigured("This server requires a credential command.", {
          param: "credentialCommand",
          hint: "Set TINKER_CREDENTIAL_CMD.",
        });
      }
      this.#key = undefined;
    }
    this.#exchange = exchange;
    await this.#refresh();
  }

  /** The long-lived credential. */
  raw(): string | Promise<string> {
    return this.#key ?? this.#commandOutput();
  }

  /** The credential for an ordinary request. Heartbeats pass through here, so a session needs no timer for renewal. */
  current(): string | Promise<string> {
    const token = this.#token;
    if (!token) return this.#refreshing ?? this.raw();
    const now = clock.now();
    if (now < token.renewAt) return token.value;
    const renewed = this.#refresh().catch((error: unknown) => {
      token.renewAt = clock.now() + FAILURE_PAUSE_MS;
      this.#events.warnThrottled("credentials", "Could not renew the access token, and will try again.", error);
      return token.value;
    });
    return now < token.staleAt ? token.value : renewed;
  }

  get newest(): string | undefined {
    return this.#token?.value;
  }

  get renewable(): boolean {
    return this.#exchange !== undefined || this.#key === undefined;
  }

  /** The credential to use in place of one that was refused. Concurrent callers share one refresh. */
  replace(refused: string): string | Promise<string> {
    if (!this.#refreshing && this.#token && this.#token.value !== refused) return this.#token.value;
    return this.#refresh();
  }

  #refresh(): Promise<string> {
    this.#refreshing ??= this.#obtain().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  async #obtain(): Promise<string> {
    // A command's output may be short-lived too, so it is run again each time.
    this.#commandOutput = once(() => this.#runCommand());
    const value = this.#exchange ? this.#remember(await this.#exchange(), "the server") : await this.raw();
    // If a new token has already expired, our clock is wrong. It is then renewed only after a 401, as is one without `exp`.
    const lifeMs = Number(jwtClaims(value).exp) * 1000 - clock.date();
    const leftMs = (leadMs: number, share: number): number =>
      clock.now() + (lifeMs > 1000 ? lifeMs - Math.min(leadMs, lifeMs * share) : Infinity);
    this.#token = { value, renewAt: leftMs(RENEW_LEAD_MS, 1 / 2), staleAt: leftMs(STALE_LEAD_MS, 1 / 4) };
    return value;
  }

  async #runCommand(): Promise<string> {
    const { command = "", env } = this.#source;
    const output = await runCommand(command, env).catch((error: TinkerError) => {
      // A command that has worked before is configured correctly, so its failure may be temporary.
      throw this.#commandWorks ? reword(error, error.problem, { code: "connection", category: "unknown" }) : error;
    });
    this.#commandWorks = true;
    return this.#remember(output, "the credential command");
  }

  #remember(text: string, source: string): string {
    const secret = checkKey(text, source);
    if (!secret) throw misconfigured(`The credential from ${source} is empty.`);
    if (this.#secrets.push(secret) > 8) this.#secrets.shift();
    return secret;
  }
}

/** The claims of a JWT, or none if the credential is a plain key. */
export function jwtClaims(credential: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(Buffer.from(credential.split(".")[1] ?? "", "base64url").toString()) };
  } catch {
    // A credential does not have to be a JWT.
    return {};
  }
}

const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_LENGTH = 64 * 1024;

/** Runs the credential command and returns what it prints. Its stderr is inherited. */
async function runCommand(command: string, env: NodeJS.ProcessEnv): Promise<string> {
  const { spawn } = await import("node:child_process");
  return new Promise((resolve, reject) => {
    const child = spawn(command, { shell: true, env, stdio: ["ignore", "pipe", "inherit"], windowsHide: true });
    // The command is not quoted in errors, because it may hold a secret itself.
    const fail = (why: string): void => {
      cancel();
      child.kill();
      child.stdout.destroy();
      const hint = "Check credentialCommand or TINKER_CREDENTIAL_CMD.";
      reject(misconfigured(`The credential command ${why}.`, { param: "credentialCommand", hint }));
    };
    const cancel = clock.after(TIMEOUT_MS, () => fail(`did not end within ${TIMEOUT_MS / 1000} s`));
    child.unref();
    (child.stdout as Socket).unref();
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (output.length > MAX_OUTPUT_LENGTH) fail("printed far more than a credential");
    });
    child.on("error", (error) => fail(`could not be started: ${error.message}`));
    child.on("close", (status) => {
      cancel();
      if (output.trim()) resolve(output);
      else fail(`printed nothing, and ended with status ${status}`);
    });
  });
}
