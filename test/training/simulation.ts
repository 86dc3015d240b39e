import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { App } from "../../src/local/app.js";
import { Store } from "../../src/local/disk/store.js";
import { sleep } from "../../src/runtime/core/clock.js";
import { deferred, serviceFor } from "../support/clients.js";
import { held, seededRandom, TAG, virtualClock } from "../support/clock.js";
import { fetchFrom } from "../support/direct.js";

const OUTAGE_MS = 600_000;
const LIMIT_MS = 6 * 3_600_000;
const API_KEY = "tml-simulation-key";

export const seeds = (from, length) => Array.from({ length }, (_, i) => from + i);
const pick = (random, list) => list[Math.floor(random() * list.length)];

/** Every bit of a checkpoint's weights and optimizer state. */
export function bitsOf({ adapter, optimizer }) {
  const arrays = [adapter, optimizer ?? { tensors: {} }].flatMap(({ tensors }) =>
    Object.values(tensors).map(({ data }) => Buffer.from(data.buffer, data.byteOffset, data.byteLength)),
  );
  return createHash("sha256").update(Buffer.concat(arrays)).update(String(optimizer?.step)).digest("hex");
}

// A schedule takes the seeded generator and the clock, and returns the local server's `faults`. It may also return
// `{ restart: { applied, downMs } }`, which kills the server before or after it applies the request.

export const noFaults = () => () => undefined;

const passingFault = (random) =>
  pick(random, [
    { drop: "before" },
    { drop: "after" },
    { drop: "during" },
    { delayMs: random() * 20_000 },
    // Applied only after the client has given up on it and sent it again.
    { delayMs: 130_000 },
    { status: pick(random, [408, 429, 500, 502, 503, 504]), applied: random() < 0.5 },
    { status: 429, headers: { "retry-after": "20" } },
    { status: 200, body: "<html><title>Gateway</title></html>", applied: random() < 0.5 },
    { status: 400, body: "" },
    { pause: { kind: pick(random, ["capacity", "rate_limit", "billing"]), ms: random() * 120_000 } },
  ]);

/** Up to a third of all requests go wrong, tokens are revoked, and for a few minutes nothing may get through. */
export function passingFaults(random, time) {
  const [rate, darkFrom, darkMs] = [0.05 + random() * 0.3, random() * 60_000, random() < 0.3 ? random() * 200_000 : 0];
  let revocations = 1;
  return () => {
    if (time.now > darkFrom && time.now < darkFrom + darkMs) return { drop: pick(random, ["before", "after"]) };
    if (random() < 0.03 && revocations-- > 0) return { expireTokens: true };
    return random() < rate ? passingFault(random) : undefined;
  };
}

/** Passing faults, and one of `victims` fails every time from one of its first requests on, for `ms`. */
export const lastingFault =
  (victims, ms = Infinity) =>
  (random, time) => {
    const passing = passingFaults(random, time);
    const victim = pick(random, victims);
    const from = 2 + Math.floor(random() * 3);
    const fault = pick(random, [
      { drop: "before" },
      { drop: "after" },
      { status: 503 },
      { status: 403 },
      { status: 403, applied: true },
      { status: 410 },
      { status: 402 },
      { status: 200, body: "garbage" },
    ]);
    let until;
    return (request) => {
      if (request.operation !== victim || request.count < from) return passing(request);
      until ??= time.now + ms;
      return time.now < until ? fault : passing(request);
    };
  };

/** As `lastingFault`, but it ends soon after the client has given up, so that a loop could go on with partial results. */
export const longOutage = (victims) => lastingFault(victims, 1.2 * OUTAGE_MS);

export const isPeriodic = (operation) =>
  ["sessionHeartbeat", "getDynamicConfig", "createAuthToken"].includes(operation);

/** Passing faults, and one or two restarts within the first `span` requests that are not sent by a timer. */
export const restarts = (span) => (random, time) => {
  const passing = passingFaults(random, time);
  const due = new Set([random(), ...(random() < 0.5 ? [random()] : [])].map((at) => Math.floor(at * span)));
  let count = 0;
  return (request) => {
    if (isPeriodic(request.operation) || !due.has(count++)) return passing(request);
    return { restart: { applied: random() < 0.5, downMs: pick(random, [0, 2000, 90_000]) } };
  };
};

/** The local server without its sockets. A restart cuts every open request, and only `directory` survives it. */
function restartableApp({ faults, directory, ...options }, time) {
  let [app, store, killed, upAt] = [];
  function start(downMs) {
    store?.close();
    killed?.resolve();
    [store, killed, upAt] = [directory && new Store(directory), deferred(), time.now + downMs];
    app = new App(API_KEY, { ...options, faults: faultFor }, store);
  }
  let restart;
  function faultFor(request) {
    const fault = faults(request);
    restart = fault?.restart;
    return restart ? { drop: restart.applied ? "after" : "before" } : fault;
  }
  start(0);
  return {
    async answer(request) {
      if (time.now < upAt) return undefined;
      restart = undefined;
      const answer = Promise.race([app.answer(request), killed]);
      const due = restart;
      if (due) await answer.then(() => start(due.downMs));
      return answer;
    },
    checkpoints: () => app.state.checkpoints.all(),
    close: () => store?.close(),
  };
}

/** Serves on a port that stays bound across restarts. Virtual time passes only while the server sits on a request. */
async function overSockets(app) {
  const server = createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    const { method, headers } = request;
    const gone = new AbortController();
    response.once("close", () => gone.abort());
    // The client may give up on a request while it is being sent.
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    held.add(headers[TAG]);
    const url = new URL(`http://${headers.host}${request.url}`);
    const answer = await app.answer({ method, url, headers, body, signal: gone.signal });
    held.delete(headers[TAG]);
    if (!answer) return response.destroy();
    response.writeHead(answer.status, { ...answer.headers, "content-length": answer.body.length });
    if (answer.cut) response.write(answer.body.subarray(0, answer.body.length >> 1), () => response.destroy());
    else response.end(answer.body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { baseUrl: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

const withoutSockets = (app) => ({ baseUrl: "http://127.0.0.1:1", fetch: fetchFrom(app), close() {} });

/**
 * Runs `work({ service, arm, disarm })` in virtual time, with the server's flags and the faults drawn from `seed`.
 * Faults are injected between `arm()` and `disarm()`, which resolves when their effects are over.
 * With `sockets`, requests go through the client's own pools.
 */
export async function simulate({ seed, schedule, sockets, directory }, work) {
  const time = virtualClock(seed);
  const random = seededRandom(seed * 7919);
  const coin = () => random() < 0.5;
  const config = {
    fwdbwd_max_chunk_len: 2,
    pjwt_auth_enabled: coin(),
    parallel_fwdbwd_chunks: coin(),
    sample_use_retrieve_futures: coin(),
  };
  const injected = [];
  const next = schedule(random, time);
  let armed = false;
  const faults = (request) => {
    const fault = armed ? next(request) : undefined;
    if (fault) injected.push(fault);
    return fault;
  };
  const app = restartableApp({ config, faults, directory, tokenLifetimeMs: 400_000 }, time);
  const { baseUrl, fetch, close } = sockets ? await overSockets(app) : withoutSockets(app);
  const options = { fetch, encoding: coin() ? "auto" : "json", outageMs: OUTAGE_MS };
  const { service } = serviceFor({ baseUrl, apiKey: API_KEY }, options);
  const arm = () => {
    armed = true;
  };
  const disarm = () => {
    armed = false;
    return sleep(OUTAGE_MS);
  };
  try {
    const outcome = await time.run(work({ service, arm, disarm }), LIMIT_MS).catch((error) => error);
    await time.run(service.close(), LIMIT_MS);
    return { outcome, injected, checkpoints: app.checkpoints() };
  } finally {
    close();
    app.close();
  }
}
