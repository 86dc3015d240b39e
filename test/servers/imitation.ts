import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { App } from "../../src/local/app.js";
import { decodeTrainingRequest } from "../../src/local/protobuf.js";
import { encodeTrainingRequest } from "../../src/runtime/wire/protobuf/messages.js";
import { refuse } from "./replies.js";
import { skyrl } from "./skyrl.js";
import { tuft } from "./tuft.js";

const TINY = "tinkex/tiny";
const NEW_ROUTES =
  /^(client\/dynamic_config|sessions\/.*\/finish|retrieve_futures|join_sampling_session|save_weights_external)$/;

/**
 * How open-source servers differ from the hosted one. Each gives `answer(request, pass)`, where
 * `pass({ text, accept, url })` hands the request, with those changes, to the local server. `idOf(kind, n)` gives its
 * own form of the nth id of a session or a model.
 */
export const QUIRKS = {
  SkyRL: skyrl,
  TuFT: tuft,
  "a JSON-only server": () => ({
    answer({ route, binary }, pass) {
      if (route === "client/config") return refuse(404, "Not Found");
      return binary
        ? refuse(422, [{ loc: ["body"], msg: "Input should be a valid dictionary" }])
        : pass({ accept: "application/json" });
    },
  }),
};

const rename = (bytes, from, to) =>
  Buffer.from(Buffer.from(bytes).toString().replaceAll(JSON.stringify(from), JSON.stringify(to)));

const LOCAL_IDS = /"(?:session|model)_id":"([^"]+)"/g;

/** Shows the local server's ids in another server's form, by which a client tells what it is talking to. */
function idTranslator(idOf) {
  const shown = new Map();
  const replace = (text, pairs) =>
    pairs.reduce((changed, [from, to]) => changed.replace(new RegExp(`${from}(?![\\w:])`, "g"), to), text);
  return {
    inward: (text) =>
      replace(
        text,
        [...shown].map((pair) => pair.toReversed()),
      ),
    outward(text) {
      for (const [, id] of text.matchAll(LOCAL_IDS)) {
        const own = shown.has(id) ? undefined : idOf?.(id.includes(":train:") ? "model" : "session", shown.size);
        if (own) shown.set(id, own);
      }
      return replace(text, [...shown]);
    },
  };
}

/**
 * The local server with another server's behaviour. Give a client its `baseUrl`, `apiKey` and `fetch`, or call `listen()`.
 *
 * Options:
 * - `baseModel`: the name under which it serves the tiny model, such as a folder's path.
 * - `slots` (SkyRL): how many models may be loaded at once. 32 by default.
 * - `backend` (SkyRL): "jax", the default, or "gpu". `release` is 0.5, the default, 0.4 or 0.2.
 * - `persistence` (TuFT): whether runs survive `restart()`. False by default.
 * - `onRequest({ method, route, body })`: called before each request is answered. It may return a reply to send instead.
 */
export function imitation(name, options = {}) {
  const { baseModel = TINY, onRequest } = options;
  const apiKey = "tml-imitation";
  const server = { apiKey, baseModel, app: new App(apiKey, {}) };
  const quirks = QUIRKS[name](server, options);
  const requests = [];
  let routeToLose;

  const ids = idTranslator(quirks.idOf);

  async function answer(given) {
    const reply = await answerInside(given);
    if (!reply?.headers["content-type"]?.includes("json")) return reply;
    return { ...reply, body: Buffer.from(ids.outward(Buffer.from(reply.body).toString())) };
  }

  async function answerInside({ method, url: given, headers, bytes, signal }) {
    const url = new URL(ids.inward(given.href));
    const route = url.pathname.replace("/api/v1/", "");
    const binary = headers["content-type"] === "application/x-protobuf";
    const json = binary ? "" : ids.inward(Buffer.from(bytes).toString());
    const body = binary ? decodeTrainingRequest(bytes) : json ? JSON.parse(json) : undefined;
    if (binary) body.model_id = ids.inward(body.model_id);
    const request = { method, url, route, body, binary };
    requests.push(request);
    const override = await onRequest?.(request);
    if (override?.status) return override;
    const pass = async ({ text, accept = headers.accept, url: changed = url } = {}) => {
      const sent = binary ? encodeTrainingRequest(body) : rename(text ?? json, baseModel, TINY);
      const reply = await server.app.answer({
        method,
        url: changed,
        headers: { ...headers, accept },
        body: sent,
        signal,
      });
      const isJson = reply.headers["content-type"]?.includes("json");
      return isJson ? { ...reply, body: rename(reply.body, TINY, baseModel) } : reply;
    };
    const reply = NEW_ROUTES.test(route) ? refuse(404, "Not Found") : await quirks.answer(request, pass);
    if (route !== routeToLose) return reply;
    routeToLose = undefined;
  }

  async function fetch(href, { method = "GET", headers = {}, body, signal = new AbortController().signal }) {
    const bytes = typeof body === "string" ? Buffer.from(body) : (body ?? Buffer.alloc(0));
    const reply = await answer({ method, url: new URL(href), headers, bytes, signal });
    if (reply) return new Response(reply.status === 204 ? null : reply.body, reply);
    throw new TypeError("fetch failed", { cause: Object.assign(new Error("socket hang up"), { code: "ECONNRESET" }) });
  }

  /** Serves on a loopback port until the test ends, for downloads, the CLI and the connection pools. */
  async function listen() {
    const http = createServer(async (request, response) => {
      const gone = new AbortController();
      response.once("close", () => gone.abort());
      const { method, headers } = request;
      const url = new URL(`http://${headers.host}${request.url}`);
      // A client that goes away in the middle of its request needs no reply.
      const bytes = await buffer(request).catch(() => undefined);
      const reply = bytes && (await answer({ method, url, headers, bytes, signal: gone.signal }));
      if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
      else response.destroy();
    });
    await once(http.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => {
      http.close();
      http.closeAllConnections();
    });
    return { baseUrl: `http://127.0.0.1:${http.address().port}`, apiKey };
  }

  return {
    baseUrl: "http://127.0.0.1:1",
    apiKey,
    fetch,
    listen,
    /** Every request so far, as `{ method, route, body }`. */
    requests,
    /** The ids of the models that hold an adapter slot. */
    loadedModels: () => [...server.app.state.models.keys()].map(ids.outward),
    /** The local server's state, to read weights and checkpoints from. */
    state: () => server.app.state,
    restart: quirks.restart,
    /** SkyRL only: lets the session timeout pass, which unloads the models of sessions that ever sent a heartbeat. */
    expireSessions: quirks.expireSessions,
    /** Carries out the next request of that route, and cuts the connection instead of replying. */
    loseNextReply(route) {
      routeToLose = route;
    },
  };
}

/** Whether a request is a training step, and not one that only clears a slot's gradients. */
export const isStep = ({ route, body }) => route === "optim_step" && body.adam_params.learning_rate > 0;
