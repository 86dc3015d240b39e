import { once } from "node:events";
import { request } from "node:http";
import { connect, isIP, Socket } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { connect as connectTls } from "node:tls";
import { isProcessHeld } from "../../core/async.js";
import { clock, repeatEvery } from "../../core/clock.js";
import { hostOf, portOf } from "../../core/proxy.js";

export interface Route {
  origin: URL;
  proxy: URL | undefined;
}

/** Opens a socket, directly or through a proxy, allowing `stepMs` for each step. It never keeps the process alive. */
export async function openSocket(route: Route, allowH2: boolean, signal: AbortSignal, stepMs = 6000): Promise<Socket> {
  const { origin, proxy } = route;
  const peer = proxy ?? origin;
  let socket = connect({
    host: hostOf(peer),
    port: portOf(peer),
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 60_000,
  });
  const step = async (done: Promise<unknown>): Promise<void> => {
    const cancel = clock.after(stepMs, () => socket.destroy(new Error(`connecting to ${peer.host} timed out`)));
    await done.finally(cancel);
    socket.unref();
  };
  const secure = (url: URL, ALPNProtocols: string[]): Promise<void> => {
    const host = hostOf(url);
    socket = connectTls({ socket, host, ALPNProtocols, ...(isIP(host) ? {} : { servername: host }) });
    return step(once(socket, "secureConnect", { signal }));
  };
  const stopWatching = abandonConnectAtExit(socket, route);
  try {
    await step(once(socket, "connect", { signal }).finally(stopWatching));
    if (proxy?.protocol === "https:") await secure(proxy, ["http/1.1"]);
    if (origin.protocol === "https:") {
      if (proxy) await step(tunnel(socket, origin, proxy, signal));
      await secure(origin, allowH2 ? ["h2", "http/1.1"] : ["http/1.1"]);
    }
  } catch (error) {
    // The first error is thrown. A later one from the discarded socket would be an uncaught exception.
    socket.on("error", () => {}).destroy();
    throw error;
  }
  // undici would otherwise hold the process for every request in flight, a heartbeat included.
  socket.ref = () => socket;
  return socket;
}

async function tunnel(socket: Socket, origin: URL, proxy: URL, signal: AbortSignal): Promise<void> {
  const path = `${origin.hostname}:${portOf(origin)}`;
  const headers = { host: path, ...proxyHeaders(proxy) };
  const connecting = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  // `once` rejects with the first error. The empty listener is for one that follows an abort.
  const [{ statusCode }] = await once(
    connecting.on("error", () => {}),
    "connect",
    { signal },
  );
  if (statusCode !== 200) throw new Error(`the proxy ${proxy.host} refused the tunnel with status ${statusCode}`);
}

/** A plain HTTP request to a proxy names the whole URL. HTTPS is tunnelled, so it needs only the path. */
export function requestTarget(url: URL, route: Route): { path: string; headers: Record<string, string> | undefined } {
  const proxy = url.protocol === "http:" ? route.proxy : undefined;
  return { path: (proxy ? url.origin : "") + url.pathname + url.search, headers: proxy && proxyHeaders(proxy) };
}

function proxyHeaders({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { "proxy-authorization": `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}` };
}

// A socket that is connecting or writing keeps the process alive even after `unref`. The functions below end such a socket
// when it would delay the exit of a program that has finished.

const CHECK_PERIOD_MS = 1200;
/** If the process is still running this long after a connection was abandoned, it was not about to exit. */
const SURVIVAL_MS = 5000;
/** Node's names for the requests that our own unreferenced sockets have in flight. */
const SOCKET_REQUEST = /ConnectWrap|GetAddrInfo|WriteWrap|ShutdownWrap/;

const abandonedAt = new WeakMap<object, number>();
/** The connection attempts that may be abandoned. They do not count as work for each other. */
const attempts = new Set<Socket>();

/** Destroys the socket that `blocking` returns while no call of the user's is pending. Returns a cancel function. */
export function abandonWhenIdle(blocking: () => Socket | undefined): () => void {
  const stop = repeatEvery(CHECK_PERIOD_MS, () => {
    const socket = isProcessHeld() ? undefined : blocking();
    if (socket) stop();
    socket?.destroy(new Error("a slow background request was abandoned so that the process can exit"));
  });
  return stop;
}

/** Abandons a connection attempt on `route` only if nothing else keeps the process alive, since heartbeats need it. */
function abandonConnectAtExit(socket: Socket, route: object): () => void {
  // Node does not list all work, such as a native addon's, so an attempt that follows a wrong guess gets its full time.
  if (clock.now() - (abandonedAt.get(route) ?? Infinity) > SURVIVAL_MS) {
    abandonedAt.delete(route);
    return () => {};
  }
  attempts.add(socket);
  const stop = abandonWhenIdle(() => {
    // Repeated at each check, because Node replaces the handle for each address that it tries.
    for (const attempt of attempts) attempt.unref();
    if (hasOtherWork()) return undefined;
    abandonedAt.set(route, clock.now());
    return socket;
  });
  return () => {
    attempts.delete(socket);
    stop();
  };
}

function hasOtherWork(): boolean {
  // Node lists output pipes and terminals, although they do not keep the process alive.
  const outputs = [process.stdout, process.stderr].filter((stream) => stream instanceof Socket).length;
  return process.getActiveResourcesInfo().filter((name) => !SOCKET_REQUEST.test(name)).length > outputs;
}
