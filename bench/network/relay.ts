import { connect, createServer, type Server, type Socket } from "node:net";
import { setTimeout } from "node:timers/promises";

/**
 * A TCP relay to a port on loopback, which delays each direction by half of `roundTripMs`. It has no limit on
 * bandwidth, no packet loss and no slow start.
 */
export function createRelay(port: number, roundTripMs: number): Server {
  const options = { noDelay: true, allowHalfOpen: true };
  return createServer(options, (client) => {
    const server = connect({ host: "127.0.0.1", port, ...options });
    // Loopback connects at once, so the first bytes are held for the round trip that TCP's handshake would take.
    forward(client, server, roundTripMs / 2, performance.now() + roundTripMs);
    forward(server, client, roundTripMs / 2, 0);
  });
}

function forward(from: Socket, to: Socket, delayMs: number, notBefore: number): void {
  let queue: Promise<unknown> = Promise.resolve();
  const later = (deliver: () => void): void => {
    const due = Math.max(performance.now(), notBefore) + delayMs;
    queue = queue.then(() => (due > performance.now() ? setTimeout(due - performance.now()) : undefined)).then(deliver);
  };
  from.on("data", (chunk) => later(() => to.write(chunk)));
  from.on("end", () => later(() => to.end()));
  from.on("error", () => later(() => to.destroy()));
}
