import { createServer } from "node:http";
import { createSecureServer } from "node:http2";
import { buffer } from "node:stream/consumers";

// A server in a process of its own, which keeps nothing for each request, so that the client alone is measured.
// It holds sampling polls until it is told to let go, and with `pushBack` answers a few submissions with 429.

const { tls, config, pushBack } = JSON.parse(process.argv[2]);
const stats = { sockets: 0, mostSockets: 0, samples: 0, refused: 0, heartbeats: 0 };
const gate = {};
gate.promise = new Promise((resolve) => Object.assign(gate, { resolve }));
const ended = [];
let cursor = 0;

async function answer(route, body) {
  switch (route) {
    case "client/config":
      return config;
    case "create_session":
      return { session_id: "s" };
    case "session_heartbeat":
      stats.heartbeats++;
      return {};
    case "create_sampling_session":
      return { sampling_session_id: "p" };
    case "asample": {
      if (pushBack && stats.samples % 5000 === 2500 && stats.refused++ % 2 === 0) return undefined;
      stats.samples++;
      const request_id = `p:${body.seq_id}:${body.prompt.chunks[0].tokens[0]}`;
      if (config.sample_use_retrieve_futures) ended.push({ state: "finished", request_id });
      return { request_id };
    }
    case "retrieve_futures":
      await gate.promise;
      cursor += ended.splice(0, body.prev_cursor - cursor).length;
      return { cursor: cursor + ended.length, completions: ended };
    case "retrieve_future":
      if (!body.request_id.startsWith("p:")) return { model_id: "m" };
      await gate.promise;
      return { sequences: [{ stop_reason: "stop", tokens: [Number(body.request_id.split(":")[2])] }] };
    default:
      return { request_id: "m" };
  }
}

async function handle(request, response) {
  const value = await answer(request.url.replace("/api/v1/", ""), JSON.parse(await buffer(request)));
  response.writeHead(value ? 200 : 429, { "retry-after-ms": "200" }).end(JSON.stringify(value));
}

const listener = (request, response) => void handle(request, response).catch(() => response.destroy());
const server = tls
  ? createSecureServer(JSON.parse(process.env.TEST_TLS), listener)
  : createServer({ keepAliveTimeout: 60_000 }, listener);
server.on("connection", (socket) => {
  stats.mostSockets = Math.max(stats.mostSockets, ++stats.sockets);
  socket.on("close", () => stats.sockets--);
});
server.listen(0, "127.0.0.1", () => process.send(`${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`));
process.on("disconnect", () => process.exit());
process.on("message", (message) => {
  if (message === "release") gate.resolve();
  process.send(stats);
});
