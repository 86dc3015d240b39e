// Starts engine/launcher.py through uv, follows what it reports, and stops it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Module } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { abortable } from "../../runtime/core/abort.js";
import { callListener } from "../../runtime/core/async.js";
import { misconfigured, TinkerError } from "../../runtime/core/errors.js";
import { cachePath, isSystemError } from "../../runtime/core/files.js";
import type { EngineProgress } from "../options.js";
import { type Capacity, KEPT_TOKENS, MAX_TOKENS } from "./model.js";

const LOG_LINES = 12;
/** The limit of macOS, which is the lower. */
const MAX_SOCKET_PATH = 103;

export interface EngineSettings extends Capacity {
  model: string;
  /** A new folder that only this user can enter. */
  scratch: string;
  checkpoints: string;
  onProgress: ((progress: EngineProgress) => unknown) | undefined;
}

export interface Engine {
  /** The Unix socket of SkyRL's HTTP API. */
  socket: string;
  /** Resolves once the engine has ended, with the error to give those who still need it. */
  ended: Promise<TinkerError>;
  stop(): Promise<void>;
}

/** A line of the launcher's output. */
type Report =
  | { stage: "load" }
  | { stage: "ready" }
  | { stage: "download"; loadedBytes: number; totalBytes: number }
  | { stage: "compile"; work: "train" | "sample"; tokens: number };

function describe(report: Exclude<Report, { stage: "ready" }>, model: string): EngineProgress {
  if (report.stage === "load") return { stage: "load", message: `Loading ${model}` };
  if (report.stage === "download") return { ...report, message: `Downloading ${model}` };
  const work = report.work === "train" ? "training" : "sampling";
  return { stage: "compile", message: `Compiling ${work} for inputs of up to ${report.tokens} tokens` };
}

function environment(settings: EngineSettings, socket: string): NodeJS.ProcessEnv {
  const { model, maxRank, maxModels, scratch, checkpoints } = settings;
  // The base model has a slot of its own.
  const backend = { max_lora_adapters: maxModels + 1, max_lora_rank: maxRank };
  const limits = { maxTokens: MAX_TOKENS, keptTokens: KEPT_TOKENS };
  // The engine needs no key of Tinker's, and these variables would change the Python or the SkyRL that was tested.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(TINKER_|SKYRL_|PYTHON(PATH|HOME)$)/.test(name));
  return {
    ...Object.fromEntries(inherited),
    TINKEX_ENGINE: JSON.stringify({ model, scratch, checkpoints, socket, backend, ...limits }),
    TMPDIR: scratch,
    HF_HUB_DISABLE_TELEMETRY: "1",
    // Every pass allocates its activations anew, and huge pages halve the system's time for that.
    GLIBC_TUNABLES: "glibc.malloc.hugetlb=1",
    JAX_PLATFORMS: "cpu",
    JAX_COMPILATION_CACHE_DIR: cachePath("compiled"),
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS: "0",
    // The log is quoted in errors, so it gets neither colours nor wrapped lines.
    NO_COLOR: "1",
    COLUMNS: "400",
  };
}

function launcherPath(): string {
  try {
    // webpack would follow an imported `createRequire`, and try to read the Python as JavaScript.
    return Module.createRequire(import.meta.url).resolve("#launcher");
  } catch (cause) {
    throw misconfigured("The local engine needs a Python file from tinkex's package, which a bundle does not have.", {
      hint: "Install tinkex beside the bundle, and mark it as external.",
      cause,
    });
  }
}

/** Resolves once the model is loaded. */
export async function startEngine(settings: EngineSettings, signal: AbortSignal): Promise<Engine> {
  const { model, scratch, onProgress } = settings;
  const socket = join(scratch, "api");
  if (Buffer.byteLength(socket) > MAX_SOCKET_PATH) {
    throw misconfigured(`The path ${socket} is too long for the engine's socket.`, {
      hint: "Set TMPDIR to a shorter one.",
    });
  }
  // In a process group of its own, the engine outlives Ctrl-C for long enough to save, and can be killed as a whole.
  const child = spawn("uv", ["run", "--script", launcherPath(), "--", "api"], {
    cwd: scratch,
    env: environment(settings, socket),
    detached: true,
  });
  await once(child, "spawn").catch((cause: NodeJS.ErrnoException) => {
    throw misconfigured(`Training ${model} on this computer needs uv, which could not be run (${cause.code}).`, {
      hint: "Install it as https://docs.astral.sh/uv/getting-started/installation/ says, and put it on the PATH.",
      cause,
    });
  });
  const kill = (): void => {
    try {
      process.kill(-(child.pid as number), "SIGKILL");
    } catch (error) {
      // The whole group has already ended.
      if (!isSystemError(error)) throw error;
    }
  };
  child.once("exit", kill);

  const log: string[] = [];
  let crashStatus: number | undefined;
  let stage: Report["stage"] | "install" = "install";
  const notify = (progress: EngineProgress): void => void callListener(onProgress, progress, "onProgress");
  createInterface(child.stderr).on("line", (line) => {
    if (line.trim() && log.push(line.trimEnd()) > LOG_LINES) log.shift();
    // SkyRL's API outlives its engine by ten seconds if a client is waiting for a result.
    const [, status] = /engine crashed with exit code (-?\d+)/.exec(line) ?? [];
    if (status) {
      crashStatus = Number(status);
      kill();
    }
    if (stage === "install" && /^(Downloading|Installed) /.test(line)) {
      notify({ stage, message: `Installing the engine: ${line}` });
    }
  });
  const ready = new Promise<undefined>((resolve) => {
    createInterface(child.stdout).on("line", (line) => {
      if (!line.startsWith('{"stage"')) return;
      const report: Report = JSON.parse(line);
      // Loading is reported before and after a download, which a cached model does not need.
      if (report.stage === "load" && stage === "load") return;
      stage = report.stage;
      if (report.stage === "ready") resolve(undefined);
      else notify(describe(report, model));
    });
  });
  const ended = once(child, "close").then(([code]) => endingOf(model, stage, crashStatus ?? code, log));
  const stop = async (): Promise<void> => {
    if (child.exitCode === null && child.signalCode === null) kill();
    await ended;
  };

  try {
    const failure = await abortable(Promise.race([ready, ended]), signal);
    if (failure) throw failure;
    return { socket, ended, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

function endingOf(model: string, stage: string, code: number | null, log: readonly string[]): TinkerError {
  // uv reports a child that SIGKILL ended as 137.
  if (code === null || code === 137 || code === -9) {
    return misconfigured("The local engine was killed, as happens when the computer runs out of memory.", {
      hint: "Close other programs, or choose a smaller model or shorter inputs.",
    });
  }
  const endings: Record<string, [what: string, hint: string]> = {
    install: ["could not be installed", "Check the network and the free disk space, and update uv."],
    download: [`could not download ${model}`, "Check the network and the free disk space."],
    load: [`could not load ${model}`, "Check the model's files, or choose another model."],
  };
  const [what, hint] = endings[stage] ?? ["has stopped", "Start it again."];
  return new TinkerError(`The local engine ${what}. Its last output was:\n${log.join("\n")}\n`, {
    code: "config",
    hint,
  });
}
