import { once } from "node:events";
import { request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { connect as connectTls } from "node:tls";
import { clock } from "../../core/clock.js";
import { hostOf, portOf } from "../../core/proxy.js";
import { abandonConnectAtExit } from "./exit.js";

const STEP_TIMEOUT_MS = 6000;

export interface Route {
  origin: URL;
  proxy: URL | undefined;
}

/** Opens a socket to an origin, or to the proxy that stands for it. It never keeps the process alive. */
export async function openSocket(route: Route, allowH2: boolean, signal: AbortSignal): Promise<Socket> {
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
    const cancel = clock.after(STEP_TIMEOUT_MS, () =>
      socket.destroy(new Error(`connecting to ${peer.host} timed out`)),
    );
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
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  // `once` rejects with the first error. The empty listener is for one that follows an abort.
  const [{ statusCode }] = await once(
    asking.on("error", () => {}),
    "connect",
    { signal },
  );
  if (statusCode !== 200) throw new Error(`the proxy ${proxy.host} refused the tunnel with status ${statusCode}`);
}

/** Plain HTTP goes through a proxy by naming the whole URL. HTTPS is tunnelled, and looks direct from here. */
export function requestTarget(url: URL, route: Route): { path: string; headers: Record<string, string> | undefined } {
  const proxy = url.protocol === "http:" ? route.proxy : undefined;
  return { path: (proxy ? url.origin : "") + url.pathname + url.search, headers: proxy && proxyHeaders(proxy) };
}

function proxyHeaders({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { "proxy-authorization": `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}` };
}
