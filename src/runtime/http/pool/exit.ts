// A socket that is connecting or writing keeps the process alive even after `unref`. These functions end such a socket
// when it would delay the exit of a program that has finished.
import { Socket } from "node:net";
import { isProcessHeld } from "../../core/async.js";
import { clock } from "../../core/clock.js";

const CHECK_PERIOD_MS = 1200;
/** A process that is still running this long after a connection was abandoned had other work after all. */
const SURVIVAL_MS = 5000;
/** Node's names for the requests that our own unreferenced sockets have in flight. */
const SOCKET_REQUEST = /ConnectWrap|GetAddrInfo|WriteWrap|ShutdownWrap/;

const abandonedAt = new WeakMap<object, number>();

/** Destroys the socket that `blocking` returns while no call of the user's is pending. Returns the function that stops. */
export function abandonWhenIdle(blocking: () => Socket | undefined): () => void {
  const check = (): void => {
    const socket = isProcessHeld() ? undefined : blocking();
    if (socket) socket.destroy(new Error("a slow background request was abandoned so that the process can exit"));
    else cancel = clock.after(CHECK_PERIOD_MS, check);
  };
  let cancel = clock.after(CHECK_PERIOD_MS, check);
  return () => cancel();
}

/** Abandons a connection attempt on `route` only if nothing else keeps the process alive, since heartbeats need it. */
export function abandonConnectAtExit(socket: Socket, route: object): () => void {
  // Node does not list all work, such as a native addon's, so an attempt that follows a wrong guess gets its full time.
  if (clock.now() - (abandonedAt.get(route) ?? Infinity) > SURVIVAL_MS) {
    abandonedAt.delete(route);
    return () => {};
  }
  return abandonWhenIdle(() => {
    // Not once at the start, because Node replaces the handle for each address that it tries.
    socket.unref();
    if (hasOtherWork()) return undefined;
    abandonedAt.set(route, clock.now());
    return socket;
  });
}

function hasOtherWork(): boolean {
  // Node lists output pipes and terminals, although they do not keep the process alive.
  const outputs = [process.stdout, process.stderr].filter((stream) => stream instanceof Socket).length;
  return process.getActiveResourcesInfo().filter((name) => !SOCKET_REQUEST.test(name)).length > outputs;
}
