// What the client costs on top of the wire, against a bare one. It measures the built package.
import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generate } from "selfsigned";
import type { ServerOptions, ServerStats } from "./client/server.js";
import type { Measurement } from "./client/work.js";
import { header, median, OUT, plain, row } from "./support.js";

type Side = "sdk" | "bare";
type Run = Measurement & { wallMs: number };

const AUTHORITY = join(OUT, "certificate.pem");
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);

async function withServer<T>(options: ServerOptions, task: (baseUrl: string) => Promise<T>): Promise<[T, ServerStats]> {
  const server = fork(join(OUT, "server.js"), [JSON.stringify(options)], { execArgv: [] });
  try {
    const result = await task((await once(server, "message"))[0]);
    server.send("stats");
    return [result, (await once(server, "message"))[0]];
  } finally {
    server.kill();
  }
}

async function run(side: Side, baseUrl: string, kind: string, size: number): Promise<Run> {
  // Reading more certificates adds to the start-up time.
  const env = baseUrl.startsWith("https") ? { NODE_EXTRA_CA_CERTS: AUTHORITY } : {};
  const start = performance.now();
  const args = [join(OUT, `${side}.js`), baseUrl, kind, String(size)];
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  const [line] = await Promise.race([once(child.stdout, "data"), closed]);
  const wallMs = performance.now() - start;
  if ((await closed)[0] !== 0) throw new Error(`The ${side} client failed at ${kind}.`);
  return { ...JSON.parse(`${line}`), wallMs };
}

/** Alternates the two sides, and gives the function that reads their medians. */
async function compare(
  kind: string,
  size: number,
  rounds = ROUNDS,
): Promise<(side: Side, figure: keyof Run) => number> {
  const runs: Record<Side, Run[]> = { sdk: [], bare: [] };
  await withServer({}, async (baseUrl) => {
    await run("bare", baseUrl, kind, size);
    for (let round = 0; round < rounds; round++) {
      for (const side of ["sdk", "bare"] as const) runs[side].push(await run(side, baseUrl, kind, size));
    }
  });
  return (side, figure) => median(runs[side].map((one) => one[figure]));
}

const times = (ratio: number): string => `${ratio.toFixed(2)}×`;

function ratioRow(name: string, read: Awaited<ReturnType<typeof compare>>, figure: keyof Run, goal: string): void {
  const [sdk, bare, unit] = [read("sdk", figure), read("bare", figure), figure === "peakMb" ? "MB" : "ms"];
  row(name, `${sdk.toFixed(0)} ${unit}`, `${bare.toFixed(0)} ${unit}`, times(sdk / bare), goal);
}

async function throughput(name: string, kind: string, size: number, goal: string): Promise<void> {
  const digests = [];
  for (const side of ["sdk", "bare"] as const) {
    digests.push((await withServer({ digest: true }, (baseUrl) => run(side, baseUrl, kind, size)))[1].digest);
  }
  if (digests[0] !== digests[1]) throw new Error(`The two sides do not send the same bytes for ${kind}.`);
  const small = await compare(kind, size);
  ratioRow(`${name}: CPU`, small, "cpuMs", goal);
  ratioRow(`${name}: peak memory`, small, "peakMb", "1.3×");
  const large = await compare(kind, 10 * size, Math.min(3, ROUNDS));
  ratioRow(`${name}, ten times as many: CPU`, large, "cpuMs", "");
  const [sdk = 0, bare = 0] = (["sdk", "bare"] as const).map(
    (side) => large(side, "cpuMs") / 10 / small(side, "cpuMs"),
  );
  row(`${name}, ten times as many: CPU for each, against the small run`, times(sdk), times(bare), "", "1.2×");
}

const PARTS: Record<string, () => Promise<void>> = {
  samples: () => throughput("2,000 samples at once", "samples", 2000, "1.5×"),
  steps: () => throughput("10 steps of 512 datums", "steps", 512, "1.2×"),
  start: async () => ratioRow("Process start to first result", await compare("samples", 1, 3 * ROUNDS), "wallMs", "3×"),
  async stall() {
    const read = await compare("stall", 512);
    const [sdk = "", bare = ""] = (["sdk", "bare"] as const).map((side) => `${read(side, "stallMs").toFixed(0)} ms`);
    row("A step of a million tokens: longest stall", sdk, bare, "", "100 ms");
  },
  async pending() {
    const extensions = [{ name: "subjectAltName" as const, altNames: [{ type: 7 as const, ip: "127.0.0.1" }] }];
    const { private: key, cert } = await generate(undefined, { algorithm: "sha256", extensions });
    writeFileSync(AUTHORITY, cert);
    // By default a server takes 2,000 unfinished samples of a sampler, and the rest wait in the client.
    for (const samples of [2000, 10_000]) {
      const runs: [Run, ServerStats][] = [];
      for (let round = 0; round < Math.min(3, ROUNDS); round++) {
        runs.push(await withServer({ hold: { samples, key, cert } }, (url) => run("sdk", url, "samples", 10_000)));
      }
      const name = `10,000 pending samples over HTTP/2, ${samples.toLocaleString("en")} of them on the server`;
      row(`${name}: sockets`, `${median(runs.map(([, { mostSockets }]) => mostSockets))}`, "", "", "120");
      row(`${name}: peak memory`, `${median(runs.map(([{ peakMb }]) => peakMb)).toFixed(0)} MB`, "", "", "300 MB");
    }
  },
};

for (const name of ["sdk", "bare", "server"]) await plain(`client/${name}.ts`);
header("Work", "tinkex", "Bare", "Ratio", "Goal");
const asked = process.argv.slice(2);
for (const [name, part] of Object.entries(PARTS)) if (asked.length === 0 || asked.includes(name)) await part();
